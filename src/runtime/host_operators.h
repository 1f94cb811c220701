#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "roost/operators.h"
#include "runtime/transfer.h"

namespace roost {

/// One run of an op::Control that has no bodies. Its operands have the types that the graph gave them.
struct HostCall {
  const op::Control& control;
  std::vector<Datum> operands;
  std::span<const int64_t> symbols;
  Queue queue;

  /// Row-major and on the host.
  Tensor tensor(size_t operand) const;
  /// An operand's one element.
  int64_t integer(size_t operand) const;
  const std::vector<Tensor>& sequence(size_t operand) const;

  /// An argument by name. These throw FormatError if it is absent or of another type.
  bool flag(std::string_view name) const;
  int64_t integer(std::string_view name) const;
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
};

/// Gives one result for each that the Control declares. They may be on any device, and may share the
/// operands' memory.
struct HostOperator {
  std::string_view name;
  std::vector<Datum> (*run)(const HostCall&);
};

/// The table, by family.
std::span<const HostOperator> selection_operators();
std::span<const HostOperator> sequence_operators();
std::span<const HostOperator> string_operators();

/// Throws UnsupportedError if there is none.
const HostOperator& find_host_operator(std::string_view name);

/// The tensors side by side along `axis`, or with `stack` along a new one there.
Tensor concatenate(std::span<const Tensor> parts, int64_t axis, bool stack, const Queue& queue);

}  // namespace roost
