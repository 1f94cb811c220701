#include "frontend/aten/translator.h"

#include <algorithm>
#include <stdexcept>

#include "core/fail.h"
#include "core/overloaded.h"
#include "core/text.h"
#include "frontend/aten/fallback.h"
#include "frontend/aten/promotion.h"
#include "frontend/aten/table.h"

namespace roost::aten {
namespace {

bool any_reference(const Argument& argument, const std::function<bool(const std::string&)>& predicate) {
  if (const auto* reference = std::get_if<Reference>(&argument.held)) return predicate(reference->name);
  const auto* list = std::get_if<std::vector<Argument>>(&argument.held);
  return list &&
         std::ranges::any_of(*list, [&](const Argument& part) { return any_reference(part, predicate); });
}

bool any_reference(const Operation& operation, const std::function<bool(const std::string&)>& predicate) {
  return std::ranges::any_of(operation.arguments,
                             [&](const auto& entry) { return any_reference(entry.second, predicate); });
}

}  // namespace

Workspace::Workspace(const Ranges& ranges) {
  for (const auto& [label, range] : ranges) {
    sizes[label] = range.min == range.max ? Size(range.min) : builder.symbol(label, range);
  }
}

Translator::Translator(Workspace& workspace, const Program& program)
    : workspace_(workspace), builder_(workspace.builder), program_(program) {
  for (const auto& [name, symbol] : program.symbols) symbols_[name] = workspace.sizes.at(symbol.label);
}

Translator::Translator(const Translator& outer, GraphBuilder& builder)
    : workspace_(outer.workspace_),
      builder_(builder),
      program_(outer.program_),
      symbols_(outer.symbols_),
      turns_(outer.turns_),
      streams_(outer.streams_) {}

std::vector<Truth> Translator::guards() const {
  std::vector<Truth> guards;
  for (const std::string& text : program_.guards) guards.push_back(parse_condition(text, symbols_));
  std::erase_if(guards, [](const Truth& guard) { return guard.is_proven(); });
  return guards;
}

std::vector<Value> Translator::translate() {
  for (const Source& source : program_.sources) {
    bindings_[source.name] = {&source, {}, !source.tensor.on_host};
    if (source.kind == Source::Kind::Input) make_source(source, Device::target());
  }
  translate(program_.operations);
  for (const Sink& sink : program_.sinks) {
    if (const auto found = bindings_.find(sink.value.name);
        found != bindings_.end() && !found->second.foreign_dtype.empty())
      refuse(fmt::format("the output '{}' (it is {})", sink.label, found->second.foreign_dtype));
    if (sink.updates && !workspace_.sources.contains({Source::Kind::Input, *sink.updates})) {
      refuse(fmt::format("a write to the model's own tensor '{}' (an engine keeps no state between calls)",
                         *sink.updates));
    }
  }
  if (!refusals_.empty()) {
    fail<UnsupportedError>("the model needs what Roost does not support:\n  {}", join(refusals_, "\n  "));
  }
  std::vector<Value> values;
  values.reserve(program_.sinks.size());
  for (const Sink& sink : program_.sinks) values.push_back(sink_value(sink));
  return values;
}

void Translator::translate(const std::vector<Operation>& operations) {
  for (const Operation& operation : operations) {
    const std::string_view name = operator_name(operation.target);
    try {
      if (!find_lowering(name) && !operation.obstacle.empty())
        fail<UnsupportedError>("{}", operation.obstacle);
      if (can_resolve(operation)) translate(operation);
    } catch (const UnsupportedError& error) {
      refuse(fmt::format("{} ({})", name, error.what()));
    } catch (const FormatError& error) {
      if (std::string_view(error.what()).starts_with(name)) throw;
      fail<FormatError>("{}: {}", operation.target, error.what());
    }
  }
}

std::vector<Item> Translator::translate(const Body& body, const std::vector<Item>& operands) {
  if (operands.size() != body.parameters.size())
    fail<FormatError>("its graph takes {} operands, but there are {}", body.parameters.size(),
                      operands.size());
  for (size_t i = 0; i < operands.size(); ++i) bindings_[body.parameters[i]] = {nullptr, operands[i]};
  translate(body.operations);
  if (!refusals_.empty()) fail<UnsupportedError>("{}", join(refusals_, ", "));
  builder_.set_device(Device::target());
  return *resolve({body.results}, Device::target()).as<std::vector<Item>>();
}

Shape Translator::shape_of(const TracedTensor& tensor) const {
  Shape shape;
  for (const std::string& size : tensor.shape) shape.push_back(parse_size(size, symbols_));
  return shape;
}

Value Translator::make_source(const Source& source, const Device& device) {
  builder_.set_device(device);
  if (source.kind == Source::Kind::Literal) {
    const Tensor& data = source.data;
    return data.shape().empty() ? builder_.constant(data.at(0), data.dtype()) : builder_.literal(data);
  }
  const DType dtype = computed_dtype(source.tensor.dtype);
  const Shape shape = shape_of(source.tensor);
  Value& value = workspace_.sources[{source.kind, source.label}];
  if (!value) {
    value = source.kind == Source::Kind::Input ? builder_.input(source.label, dtype, shape)
                                               : builder_.weight(source.label, dtype, shape);
  }
  if (value->shape() != shape) {
    fail<FormatError>("'{}' has the shape {} in one trace and {} in another", source.label,
                      to_string(value->shape()), to_string(shape));
  }
  return value;
}

Item Translator::resolve(const Argument& argument, const Device& device) {
  const auto look_up = [&](const Reference& reference) {
    const auto found = bindings_.find(reference.name);
    if (found == bindings_.end()) fail<FormatError>("'{}' is read but never defined", reference.name);
    Binding& binding = found->second;
    if (binding.source && !binding.item.as<Value>()) binding.item = {make_source(*binding.source, device)};
    if (binding.item.as<std::monostate>()) {
      fail<UnsupportedError>("'{}' is read, but only a backward pass is expected to need it", reference.name);
    }
    if (const auto* tensor = binding.item.as<Value>()) return Item{builder_.transfer(*tensor, device)};
    if (const auto* number = binding.item.as<Number>()) {
      return Item{Number{builder_.transfer(number->value, device), number->ratio}};
    }
    return binding.item;
  };
  const auto each = [&](const std::vector<Argument>& list) {
    std::vector<Item> items;
    items.reserve(list.size());
    for (const Argument& part : list) items.push_back(resolve(part, device));
    return Item{items};
  };
  return std::visit(Overloaded{look_up, each, [](int64_t integer) { return Item{Size(integer)}; },
                               [](const auto& plain) { return Item{plain}; }},
                    argument.held);
}

/// A trace on the CPU says nothing about placement. Only what the model moved off its accelerator, and what
/// it computed from that, stays on the host.
Device Translator::device_for(const Operation& operation) const {
  const bool traced_on_host = std::ranges::any_of(
      operation.results, [](const Result& result) { return result.tensor && result.tensor->on_host; });
  const bool left_accelerator =
      traced_on_host && any_reference(operation, [&](const std::string& name) {
        const Binding& binding = bindings_.at(name);
        const Value* tensor = binding.item.as<Value>();
        return binding.traced_on_accelerator || (tensor && (*tensor)->type.device.is_host());
      });
  return left_accelerator ? Device() : Device::target();
}

/// After a refusal the walk goes on, to find the others, past whatever needs the missing result.
bool Translator::can_resolve(const Operation& operation) const {
  return !any_reference(operation, [&](const std::string& name) {
    if (refusals_.empty() && !bindings_.contains(name))
      fail<FormatError>("'{}' is read but never defined", name);
    return !bindings_.contains(name);
  });
}

std::string Translator::foreign_dtype(const Operation& operation) const {
  for (const Result& result : operation.results) {
    if (result.tensor && foreign_element_bytes(result.tensor->dtype) > 0) return result.tensor->dtype;
  }
  std::string dtype;
  any_reference(operation, [&](const std::string& name) {
    dtype = bindings_.at(name).foreign_dtype;
    return !dtype.empty();
  });
  return dtype;
}

void Translator::translate(const Operation& operation) {
  const std::optional<std::string> reason =
      operation.requested ? "named in fallback_ops" : try_lowering(operation);
  if (!reason) return;
  if (!operation.obstacle.empty()) fail<UnsupportedError>("{}", *reason);
  fall_back(operation, *reason);
}

std::optional<std::string> Translator::try_lowering(const Operation& operation) {
  if (const std::string dtype = foreign_dtype(operation); !dtype.empty()) return "Roost lacks " + dtype;
  if (!find_lowering(operator_name(operation.target))) return "Roost lacks this operator";
  try {
    apply_lowering(operation);
    return std::nullopt;
  } catch (const UnsupportedError& error) {
    return fmt::format("Roost lacks this form: {}", error.what());
  } catch (const std::out_of_range&) {
    return "Roost lacks it for operands of so few axes";
  }
}

void Translator::fall_back(const Operation& operation, std::string reason) {
  op::Call call{.name = operation.target,
                .results = {},
                .pure = operation.pure,
                .turn = operation.pure ? 0 : ++turns_,
                .framework = "pytorch",
                .reason = std::move(reason),
                .requested = operation.requested};
  for (const Result& result : operation.results) {
    if (result.tensor) call.results.push_back(held_result(result.tensor->dtype, shape_of(*result.tensor)));
  }
  const Device device = device_for(operation);
  builder_.set_source(std::string(operator_name(operation.target)));
  std::vector<Value> operands;
  for (const auto& [key, argument] : operation.arguments)
    call.arguments[key] = call_argument(argument, device, operands);
  call.indices = index_operands(call, operands);
  builder_.set_device(device);

  const std::vector<Value> values = builder_.call(call, std::move(operands));
  size_t next = 0;
  for (const Result& result : operation.results) {
    Binding& binding = bindings_[result.name] = {};
    if (!result.tensor) continue;
    binding = {nullptr, {values[next]}, !result.tensor->on_host, call.results[next].read_as};
    ++next;
  }
}

op::CallArgument Translator::call_argument(const Argument& argument, const Device& device,
                                           std::vector<Value>& operands) {
  if (const auto* list = std::get_if<std::vector<Argument>>(&argument.held)) {
    std::vector<op::CallArgument> elements;
    for (const Argument& element : *list) elements.push_back(call_argument(element, device, operands));
    return {std::move(elements)};
  }
  const auto operand = [&](Value value, std::string read_as) {
    operands.push_back(value);
    return op::CallArgument{op::CallOperand{static_cast<int>(operands.size()) - 1, std::move(read_as)}};
  };
  builder_.set_device(device);
  return std::visit(
      Overloaded{[&](Value tensor) {
                   return operand(tensor,
                                  bindings_.at(std::get<Reference>(argument.held).name).foreign_dtype);
                 },
                 [&](const Number& number) { return operand(number.value, "number"); },
                 [&](const Truth& truth) {
                   if (truth.value.is_constant()) return op::CallArgument{truth.is_proven()};
                   return operand(builder_.cast(builder_.size_value(truth.value), DType::Bool), "number");
                 },
                 [](const std::vector<Item>&) -> op::CallArgument { fail<FormatError>("a list has a name"); },
                 [](const auto& plain) { return op::CallArgument{plain}; }},
      resolve(argument, device).held);
}

void Translator::apply_lowering(const Operation& operation) {
  const std::string_view name = operator_name(operation.target);
  const Device device = device_for(operation);
  builder_.set_source(std::string(name));
  std::map<std::string, Item, std::less<>> arguments;
  for (const auto& [key, argument] : operation.arguments) arguments[key] = resolve(argument, device);
  builder_.set_device(device);

  Call call(builder_, operation, std::move(arguments));
  call.next_stream = [&] { return (*streams_)++; };
  call.run_body = [&](size_t body, GraphBuilder& builder, const std::vector<Item>& operands) {
    Translator inner(*this, builder);
    const std::vector<Item> results = inner.translate(operation.bodies.at(body), operands);
    turns_ = inner.turns_;
    builder.set_source(std::string(name));
    return results;
  };
  Item item = (*find_lowering(name))(call);
  if (is_in_place(name) && item.as<Value>()) item = {builder_.cast(*item.as<Value>(), call.result_dtype())};
  call.check_all_read();

  if (item.as<std::monostate>()) return;
  const std::vector<Item> items =
      item.as<std::vector<Item>>() ? *item.as<std::vector<Item>>() : std::vector{item};
  if (items.size() != operation.results.size()) {
    fail<FormatError>("it gives {} results, but {} were recorded", items.size(), operation.results.size());
  }
  for (size_t i = 0; i < items.size(); ++i) bind(operation.results[i], items[i]);
}

void Translator::bind(const Result& result, Item item) {
  if (const Value* tensor = item.as<Value>(); tensor && result.tensor) {
    const Type& type = (*tensor)->type;
    Shape recorded;
    for (const std::string& size : result.tensor->shape) {
      // The lowering has measured such a size, and knows it better than the trace does.
      const bool is_measured = depends_on_values(size) && recorded.size() < type.shape.size();
      recorded.push_back(is_measured ? type.shape[recorded.size()] : parse_size(size, symbols_));
      if (is_measured) symbols_.emplace(symbol_name(size), recorded.back());
    }
    if (type.dtype != computed_dtype(result.tensor->dtype) || type.shape.size() != recorded.size()) {
      fail<FormatError>("it gives {}, but {}{} was recorded", to_string(type), result.tensor->dtype,
                        to_string(recorded));
    }
    for (size_t axis = 0; axis < recorded.size(); ++axis) {
      if (type.shape[axis] == recorded[axis]) continue;
      const Truth agreement = equal(type.shape[axis], recorded[axis]);
      const auto is_same = [&](const Truth& known) { return known.value == agreement.value; };
      if (std::ranges::none_of(shape_agreements_, is_same)) shape_agreements_.push_back(agreement);
    }
  }
  bindings_[result.name] = {nullptr, std::move(item), result.tensor && !result.tensor->on_host};
}

Value Translator::sink_value(const Sink& sink) {
  const auto found = bindings_.find(sink.value.name);
  const Value* tensor = found == bindings_.end() ? nullptr : found->second.item.as<Value>();
  if (tensor && !sink.updates) return *tensor;
  builder_.set_device(Device::target());
  const Item item = resolve({sink.value}, Device::target());
  if (item.as<Value>()) return *item.as<Value>();
  const DType dtype = promote({&item, 1});
  return Call(builder_, {}, {}).operand(item, is_float(dtype) ? DType::Float64 : dtype);
}

void Translator::refuse(std::string reason) {
  if (std::ranges::count(refusals_, reason) == 0) refusals_.push_back(std::move(reason));
}

}  // namespace roost::aten
