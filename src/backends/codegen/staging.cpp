#include "backends/codegen/staging.h"

#include "backends/codegen/index_code.h"

namespace roost::codegen {

Staging::Staging(const Kernel& kernel) : arguments_(kernel.arguments) {
  for (const Argument& argument : arguments_)
    addresses_.push_back({argument.buffer, 0, moves_between_calls(argument.role)});
}

Address Staging::address(const View& view) const {
  Address address = addresses_[view.argument];
  address.byte_offset = address.byte_offset + view.offset * element_bytes(dtype(view));
  return address;
}

View Staging::add_scratch(DType dtype, const Shape& shape) {
  constexpr int64_t alignment = 256;
  const Size elements = element_count(shape);
  arguments_.push_back({Address::workspace, dtype, BufferRole::Temporary, elements});
  addresses_.push_back({Address::workspace, workspace_bytes_, false});
  workspace_bytes_ = workspace_bytes_ + ceil_div(elements * element_bytes(dtype), alignment) * alignment;
  return {static_cast<int>(arguments_.size()) - 1, 0, shape, dense_strides(shape)};
}

View Staging::add_dense_copy(const View& view, std::optional<DType> type) {
  View copy = add_scratch(type.value_or(dtype(view)), view.shape);
  const Term load{.kind = Term::Kind::Load,
                  .type = arithmetic_type(dtype(view)),
                  .index = view_offset(view),
                  .argument = view.argument};
  add_loop({view.shape, {{load}, {{copy.argument, view_offset(copy), 0}}}});
  return copy;
}

}  // namespace roost::codegen
