#include <algorithm>
#include <numeric>
#include <random>

#include "ir/operator_table.h"
#include "passes/checks.h"
#include "passes/simplify.h"

namespace roost::testing {
namespace {

using enum MapOp;
using enum DType;

/// Grows a graph from the kinds of node that simplify rewrites.
class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : random_(seed) {
    const Size length = seed % 2 == 0 ? Size(3) : b_.symbol("length", {seed % 4 == 1 ? 1 : 0, 2, 4});
    sizes_ = {1, 1, 2, 3, 4, length};
    values_ = {b_.input("sized", Float32, {length, 2})};
  }

  Graph build() && {
    for (int i = 0; i < 24; ++i) {
      const Value x =
          below(5) == 0 ? leaf(shape(), dtype()) : values_[values_.size() - 1 - below(std::min(i + 1, 3))];
      const Value y = grow(x);
      values_.push_back(y->rank() <= 5 && element_count(y->shape()).upper_bound() <= 256 ? y : x);
      b_.output("y" + std::to_string(i), values_.back());
    }
    return std::move(b_).finish();
  }

 private:
  int below(int limit) { return static_cast<int>(random_() % limit); }
  template <class T>
  T pick(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }
  DType dtype() { return pick<DType>({Bool, UInt8, Int32, Int64, Int64, Int64, Float32, Float64}); }
  Shape shape() {
    Shape result(below(4));
    for (Size& size : result) size = pick(sizes_);
    return result;
  }

  op::Iota iota(const Shape& shape) {
    op::Iota result{shape, pick<Size>({-1, 0, 0, 1, sizes_.back()}), shape};
    for (Size& step : result.steps) step = pick<Size>({0, 0, 1, 1, -1, 2, sizes_.back()});
    return result;
  }

  Value leaf(const Shape& shape, DType dtype) {
    switch (below(4)) {
      case 0: return b_.full(shape, convert(pick<int64_t>({0, 0, 1, 1, -1, 2, 3, INT64_MAX}), dtype), dtype);
      case 1: {
        Shape small = shape;
        for (Size& size : small) size = below(3) == 0 ? 1 : size;
        return b_.broadcast(b_.input("x" + std::to_string(inputs_++), dtype, small), shape);
      }
      default: return b_.cast(b_.add(iota(shape)), dtype);
    }
  }

  Value partner(Value x) {
    const Value earlier = pick(values_);
    return earlier->type == x->type ? earlier : leaf(x->shape(), x->dtype());
  }

  Value map(Value x) {
    const auto op = pick<MapOp>(
        {Neg, Abs, Not, Add, Add, Sub, Mul, Mul, Div, Rem, Min, Max, And, Or, Xor, Eq, Ne, Lt, Le, Where});
    if (op == Where) return b_.map(Where, {leaf(x->shape(), Bool), x, partner(x)});
    auto category = is_float(x->dtype()) ? MapOpInfo::Floats : MapOpInfo::Integers;
    if (x->dtype() == Bool) category = MapOpInfo::Bools;
    if ((info(op).operand_types & category) == 0) return x;
    // The reference holds Float32 as double, so it would not round a quotient as folding does.
    if (x->dtype() == Float32 && info(op).arity == 2 && !info(op).gives_bool) x = b_.cast(x, Float64);
    std::vector<Value> operands = {x};
    if (info(op).arity == 2) operands.insert(operands.begin() + below(2), partner(x));
    return b_.map(op, operands);
  }

  Value reshape(Value x) {
    Shape shape;
    for (const Size& size : x->shape()) {
      if (below(4) == 0) shape.emplace_back(1);
      if (const auto half = exact_div(size, 2); half && below(2) == 0) {
        shape.insert(shape.end(), {*half, 2});
      } else if (!shape.empty() && below(3) == 0) {
        shape.back() = shape.back() * size;
      } else {
        shape.push_back(size);
      }
    }
    if (below(4) == 0) std::ranges::shuffle(shape, random_);
    return b_.reshape(x, shape);
  }

  Value slice(Value x, int axis) {
    const Size& size = x->size(axis);
    if (size.lower_bound() < 1) return x;
    switch (below(4)) {
      case 0: return b_.slice(x, axis, size - 1, size, -1);
      case 1: return b_.slice(x, axis, 0, ceil_div(size, 2), 2);
      case 2: return b_.slice(x, axis, below(2), size - 1);
      default: return b_.slice(x, axis, pick<Size>({0, size - 1}), 1);
    }
  }

  Value gather(Value x) {
    const Shape index_shape = shape();
    std::vector<Value> indices;
    for (int axis = 0, count = 1 + below(x->rank()); axis < count; ++axis) {
      if (x->size(axis).lower_bound() < 1) return x;
      const Value index = b_.map(Max, leaf(index_shape, Int64), int64_t{0});
      indices.push_back(b_.map(Min, {index, b_.size_value(x->size(axis) - 1)}));
    }
    return b_.gather(x, indices);
  }

  Value grow(Value x) {
    switch (below(x->rank() == 0 ? 6 : 13)) {
      case 0: return reshape(x);
      case 1: {
        Shape shape = x->shape();
        if (below(2) == 0) shape.insert(shape.begin(), 1);
        for (Size& size : shape) size = size == 1 ? pick(sizes_) : size;
        return b_.broadcast(x, shape);
      }
      case 2: {
        // What a float that does not fit an integer becomes is not defined.
        const DType to = dtype();
        return b_.cast(x, is_float(x->dtype()) && is_integer(to) ? Bool : to);
      }
      case 3:
      case 4:
      case 5: return map(x);
      default: return grow_along(x, below(x->rank()));
    }
  }

  Value grow_along(Value x, int axis) {
    const bool exact = !is_float(x->dtype()) && x->dtype() != Bool;
    const ReduceOp fold =
        exact ? pick<ReduceOp>({ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min}) : ReduceOp::Max;
    switch (below(8)) {
      case 0:
      case 1: {
        std::vector<int> order(x->rank());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::shuffle(order, random_);
        return b_.transpose(x, order);
      }
      case 2: return reshape(x);
      case 3:
      case 4: return slice(x, axis);
      case 5: return b_.concat({slice(partner(x), axis), x}, axis);
      case 6: return gather(x);
      default: return below(2) == 0 ? b_.reduce(fold, x, {axis}) : b_.scan(fold, x, axis);
    }
  }

  std::mt19937 random_;
  GraphBuilder b_;
  std::vector<Size> sizes_;
  std::vector<Value> values_;
  int inputs_ = 0;
};

TEST(SimplifyRandomGraphs, KeepsTheirValues) {
  for (unsigned seed = 0; seed < 1000 && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    const Graph graph = RandomGraph(seed).build();
    expect_same_meaning(graph, simplify(graph), 0, true);
  }
}

}  // namespace
}  // namespace roost::testing
