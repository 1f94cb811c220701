#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "roost/operators.h"

namespace roost {

/// One run of an op::Call. The tensors are row-major, lie on `device`, and last only as long as the run.
struct Invocation {
  const op::Call* call = nullptr;
  /// It need not be the thread's current device.
  Device device;
  /// Work must be queued here, or be done when the kernel returns.
  Stream stream;
  /// The values of the graph's symbols, for Size::evaluate.
  std::span<const int64_t> symbols;
  /// Never to be written.
  std::vector<Tensor> operands;
  std::vector<Tensor> results;

  /// An argument by name. These throw InputError if it is absent or of another type.
  const Tensor& tensor(std::string_view name) const;
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
};

/// May be called from several threads at once. What it throws fails the engine's call.
using CustomKernel = std::function<void(const Invocation&)>;

/// Has engines that are compiled from now on run the operator `name` ("mylib.swish" or "mylib::swish") with
/// `kernel` on devices of one kind, such as "cpu" or "cuda". It also serves the PyTorch operator of that
/// name.
void register_kernel(std::string_view name, std::string_view device_kind, CustomKernel kernel);

}  // namespace roost
