#include "frontend/aten/lower.h"

#include <algorithm>
#include <set>

#include "core/fail.h"
#include "core/text.h"
#include "frontend/pt2/model.h"
#include "ir/rewrite.h"

namespace roost::pt2 {
namespace {

using aten::Source;

std::string range_text(const SizeRange& range) {
  return range.min == range.max ? std::to_string(range.min) : fmt::format("{} to {}", range.min, range.max);
}

void check_within(const std::string& label, const SizeRange& asked, const SizeRange& allowed) {
  if (asked.min < allowed.min || asked.max > allowed.max) {
    fail<InputError>("the exported program allows {} for {}, but {} is asked for", range_text(allowed), label,
                     range_text(asked));
  }
}

const aten::TracedTensor& declared(const aten::Program& program, const std::string& label,
                                   const ExportedInput& input) {
  const auto source = std::ranges::find_if(program.sources, [&](const Source& each) {
    return each.kind == Source::Kind::Input && each.label == label;
  });
  if (source == program.sources.end()) fail<InputError>("the exported program has no input '{}'", label);
  const aten::TracedTensor& tensor = source->tensor;
  const std::string dtype = input.dtype ? to_string(*input.dtype) : tensor.dtype;
  if (dtype != tensor.dtype || input.sizes.size() != tensor.shape.size()) {
    fail<InputError>("'{}' was exported as {} of rank {}, but found {} of rank {}", label, tensor.dtype,
                     tensor.shape.size(), dtype, input.sizes.size());
  }
  return tensor;
}

SizeRange common(const SizeRange& a, const SizeRange& b, const std::string& label) {
  const int64_t low = std::max(a.min, b.min);
  const int64_t high = std::min(a.max, b.max);
  if (low > high) {
    fail<InputError>("sizes that must be equal need a value in common, but {} is both {} and {}", label,
                     range_text(a), range_text(b));
  }
  return {low, std::clamp(a.opt, low, high), high};
}

}  // namespace

aten::Program with_inputs(const Model& model, const ExportedInputs& inputs) {
  aten::Program program = model.program;
  std::set<std::string> narrowed;
  for (const auto& [label, input] : inputs) {
    const aten::TracedTensor& tensor = declared(program, label, input);
    for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
      const std::string& size = tensor.shape[axis];
      const std::string axis_label = fmt::format("{}.shape[{}]", label, axis);
      const SizeRange& asked = input.sizes[axis];
      if (const std::string name = symbol_in(size); !name.empty()) {
        SizeRange allowed = model.program.symbols.at(name).range;
        if (allowed.min == 1) allowed.min = 0;
        check_within(axis_label, asked, allowed);
        aten::Symbol& symbol = program.symbols.at(name);
        symbol.range = narrowed.insert(name).second ? asked : common(symbol.range, asked, symbol.label);
        if (axis < input.names.size() && !input.names[axis].empty()) symbol.label = input.names[axis];
      } else if (!size.empty() && size.size() < 19 && size.find_first_not_of("0123456789") == size.npos) {
        check_within(axis_label, asked, {std::stoll(size), 0, std::stoll(size)});
      }
    }
  }
  for (auto& [name, symbol] : program.symbols) {
    for (const auto& [other_name, other] : program.symbols) {
      if (other.label == symbol.label) symbol.range = common(symbol.range, other.range, symbol.label);
    }
  }
  return program;
}

Graph lower(const Model& model, const ExportedInputs& inputs) {
  aten::Program program = with_inputs(model, inputs);
  if (!model.needing_pytorch.empty()) {
    const std::set names(model.needing_pytorch.begin(), model.needing_pytorch.end());
    fail<UnsupportedError>(
        "the exported program needs PyTorch to rewrite or run {}; or save it after run_decompositions()",
        join(names, ", "));
  }
  const aten::Ranges valid = aten::traced_ranges(program);
  for (auto& [name, symbol] : program.symbols) {
    const SizeRange& own = model.program.symbols.at(name).range;
    if (symbol.range.min != own.min || symbol.range.max != own.max)
      check_within(symbol.label, symbol.range, valid.at(symbol.label));
    symbol.range = valid.at(symbol.label);
  }
  Graph graph = aten::lower(program);
  add_other_names(graph, model);
  return graph;
}

void add_other_names(Graph& graph, const Model& model) {
  OtherNames& names = graph.other_names = {};
  std::set<std::string_view> used;
  for (const Value node : all_nodes(graph)) {
    if (const auto* weight = node->as<op::Weight>()) used.insert(weight->name);
  }
  for (const auto& [name, label] : model.labels) {
    if (!used.contains(label)) {
      names.unused.push_back(name);
    } else if (name != label) {
      names.tied[name] = label;
    }
  }
  for (const std::string& name : model.passing_buffers) {
    const auto source = std::ranges::find(model.program.sources, name, &Source::label);
    if (source == model.program.sources.end() || source->kind != Source::Kind::Literal) {
      names.unused.push_back(name);
    } else {
      names.fixed[name] = copy_to(source->data, Device());
    }
  }
}

}  // namespace roost::pt2
