// PyTorch as a framework that runs an engine's calls. `roost._pytorch.fallback` is its other half.
#include <nanobind/stl/string.h>

#include "bindings.h"
#include "core/overloaded.h"
#include "pytorch.h"
#include "target/calls.h"

namespace roost::python {
namespace {

/// Turns invocations into Python's values. It holds the interpreter's lock for as long as it lives.
class Converter {
 public:
  const PyTorch& torch() const { return torch_; }

  void run(std::span<const Invocation> invocations) const {
    nb::list calls;
    for (const Invocation& invocation : invocations) {
      const op::Call& call = *invocation.call;
      nb::dict arguments;
      for (const auto& [name, argument] : call.arguments)
        arguments[name.c_str()] = convert(argument, invocation);
      nb::list results;
      for (size_t i = 0; i < call.results.size(); ++i) {
        const Tensor& result = invocation.results[i];
        results.append(result.data() != nullptr ? lend(result, call.results[i].read_as) : nb::none());
      }
      calls.append(nb::make_tuple(call.name, arguments, results));
    }
    const Invocation& first = invocations.front();
    module_.attr("run_segment")(to_string(first.device), reinterpret_cast<uintptr_t>(first.stream.handle),
                                calls);
  }

 private:
  nb::object lend(const Tensor& tensor, const std::string& read_as) const {
    nb::object lent = torch_.lend(tensor);
    return read_as.empty() ? lent : module_.attr("read_as")(lent, read_as);
  }

  nb::object convert(const op::CallArgument& argument, const Invocation& invocation) const {
    return std::visit<nb::object>(
        Overloaded{[](std::monostate) { return nb::none(); },
                   [&](const Size& size) { return nb::cast(size.evaluate(invocation.symbols)); },
                   [&](const op::CallOperand& operand) {
                     return lend(invocation.operands[operand.position], operand.read_as);
                   },
                   [&](const std::vector<op::CallArgument>& elements) {
                     nb::list list;
                     for (const op::CallArgument& element : elements)
                       list.append(convert(element, invocation));
                     return list;
                   },
                   [](const auto& plain) { return nb::cast(plain); }},
        argument.held);
  }

  nb::gil_scoped_acquire lock_;
  nb::object module_ = nb::module_::import_("roost._pytorch.fallback");
  const PyTorch& torch_ = *PyTorch::if_imported();
};

/// It keeps no Python object, so an engine may die on any thread, or after the interpreter.
class PyTorchFallback final : public Framework {
 public:
  std::string name() const override { return "pytorch"; }

  bool has_device(const DeviceDescription& description) const override {
    if (description.device.kind() != "cuda") return false;
    return !description.present || Converter().torch().has_accelerator(description.device);
  }

  void run(std::span<const Invocation> invocations) const override { Converter().run(invocations); }
};

}  // namespace

void register_pytorch_fallback() { register_framework(std::make_unique<PyTorchFallback>()); }

}  // namespace roost::python
