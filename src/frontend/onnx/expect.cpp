#include "frontend/onnx/expect.h"

#include <climits>

#include "core/fail.h"

namespace roost::onnx {

int64_t positive_integer(Call& call, std::string_view attribute) {
  const int64_t value = call.integer(attribute);
  if (value < 1 || value > GraphBuilder::largest_size)
    fail<FormatError>("expected {} to be from 1 to {}, found {}", attribute, GraphBuilder::largest_size,
                      value);
  return value;
}

Term expect_rank(const Term& x, std::string_view name, int least, int most) {
  if (x->rank() >= least && x->rank() <= most) return x;
  const std::string more = most == least ? "" : (most == INT_MAX ? " or more" : fmt::format(" to {}", most));
  fail<FormatError>("expected {} to have rank {}{}, found the shape {}", name, least, more,
                    to_string(x->shape()));
}

Term expect_shape(const Term& x, std::string_view name, const Shape& shape) {
  if (x->shape() == shape) return x;
  const std::string description =
      fmt::format("{} to have the shape {}, found {}", name, to_string(shape), to_string(x->shape()));
  if (x->rank() != std::ssize(shape)) fail<FormatError>("expected {}", description);
  for (int axis = 0; axis < x->rank(); ++axis)
    x.builder().require({x->size(axis) - shape[axis], Requirement::Test::Zero, description});
  return x.with(x.builder().reshape(x, shape));
}

Term expect_floats(const Term& x, std::string_view name) {
  if (!is_float(x->dtype()))
    fail<FormatError>("expected {} to hold floats, found {}", name, to_string(x->dtype()));
  return x;
}

}  // namespace roost::onnx
