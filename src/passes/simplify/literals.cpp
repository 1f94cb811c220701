#include <cstring>

#include "passes/simplify/rules.h"

namespace roost {
namespace {

/// Bitwise, so that the two zeros differ.
bool same_elements(const Tensor& tensor, int64_t first, int64_t second) {
  const int64_t bytes = element_bytes(tensor.dtype());
  const auto* data = static_cast<const std::byte*>(tensor.data());
  return std::memcmp(data + first * bytes, data + second * bytes, bytes) == 0;
}

/// How many elements at the start equal the first.
int64_t leading_run(const Tensor& tensor) {
  const int64_t count = tensor.element_count();
  int64_t run = 1;
  while (run < count && same_elements(tensor, 0, run)) ++run;
  return run;
}

Value as_affine(Simplifier& make, const Tensor& tensor, const Shape& shape) {
  const auto element = [&](int64_t position) { return scalar_as<int64_t>(tensor.at(position)); };
  const auto is_small = [](int64_t value) { return value >= INT32_MIN && value <= INT32_MAX; };
  const int64_t count = tensor.element_count();
  const int64_t start = element(0);
  if (!is_small(start) || !is_small(count)) return nullptr;

  // Each axis repeats the block inside it, shifted by its step.
  op::Iota iota{shape, start, std::vector<Size>(shape.size())};
  int64_t block = 1;
  for (size_t axis = shape.size(); axis-- > 0;) {
    const int64_t end = block * tensor.shape()[axis];
    for (int64_t position = block; position < end; ++position) {
      if (!is_small(element(position))) return nullptr;
      const int64_t step = element(position) - element(position - block);
      if (position == block) iota.steps[axis] = step;
      if (iota.steps[axis] != step) return nullptr;
    }
    block = end;
  }
  return make.cast(make.add(iota), tensor.dtype());
}

/// A matrix with one value up to a diagonal and another beyond it: a stored causal mask.
Value as_triangle(Simplifier& make, const Tensor& tensor, const Shape& shape, int64_t run) {
  const size_t rank = shape.size();
  if (rank < 2) return nullptr;
  const int64_t rows = tensor.shape()[rank - 2];
  const int64_t columns = tensor.shape()[rank - 1];
  if (rows < 2 || run >= columns || rows * columns != tensor.element_count()) return nullptr;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) {
      if (!same_elements(tensor, row * columns + column, column < row + run ? 0 : run)) return nullptr;
    }
  }
  op::Iota column{shape, 0, std::vector<Size>(rank)};
  op::Iota end_of_row{shape, run, std::vector<Size>(rank)};
  column.steps[rank - 1] = end_of_row.steps[rank - 2] = 1;
  const Value inside = make.map(MapOp::Lt, {make.add(column), make.add(end_of_row)});
  return make.map(MapOp::Where, {inside, make.full(shape, tensor.at(0), tensor.dtype()),
                                 make.full(shape, tensor.at(run), tensor.dtype())});
}

}  // namespace

Value simplify_literal(Simplifier& make, const Tensor& tensor) {
  const Shape shape(tensor.shape().begin(), tensor.shape().end());
  if (tensor.element_count() == 0) return make.full(shape, int64_t{0}, tensor.dtype());
  const int64_t run = leading_run(tensor);
  if (run == tensor.element_count()) return make.full(shape, tensor.at(0), tensor.dtype());
  if (is_integer(tensor.dtype())) {
    if (const Value affine = as_affine(make, tensor, shape)) return affine;
  }
  return as_triangle(make, tensor, shape, run);
}

}  // namespace roost
