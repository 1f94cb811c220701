#include <algorithm>
#include <functional>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

/// Grows a chain of random nodes. Elements stay small whole numbers, so that every result is exact.
class RandomChain {
 public:
  using MakeInput = std::function<Value(DType, const Shape&, Interval)>;

  RandomChain(GraphBuilder& builder, MakeInput make_input, unsigned seed)
      : b_(builder), make_input_(std::move(make_input)), random_(seed) {}

  /// `varying` becomes the size of one axis of the first operand.
  Value grow(const Size& varying) {
    Shape shape(1 + below(3));
    for (Size& size : shape) size = Extents{1, 2, 3, 4, 6, 16, 24, 35}[below(8)];
    shape[below(std::ssize(shape))] = below(2) == 0 ? varying : Size(32);
    Value x = operand(below(2) == 0 ? DType::Float32 : DType::Int32, shape);
    for (int64_t steps = 2 + below(6); steps > 0; --steps) {
      const int axis = static_cast<int>(below(x->rank()));
      const Value next = below(2) == 0 ? moved(x, axis) : computed(x, axis);
      if (element_count(next->shape()).upper_bound() <= most_elements) x = next;
    }
    return x;
  }

 private:
  static constexpr int64_t most_elements = 20000;

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  Value operand(DType dtype, const Shape& shape) {
    return b_.cast(make_input_(DType::Int8, shape, {-2, 2}), dtype);
  }

  Value moved(Value x, int axis) {
    Shape shape = x->shape();
    const Size size = shape[axis];
    switch (below(7)) {
      case 0: return b_.swap_axes(x, axis, static_cast<int>(below(x->rank())));
      case 1: return b_.slice(x, axis, size - 1, ceil_div(size, 2), -1 - below(2));
      case 2: return b_.slice(x, axis, floor_div(size, 3), size - floor_div(size, 3));
      case 3: return b_.pad(x, axis, below(3), below(20), int64_t{1});
      case 4: {
        shape[axis] = 1 + below(17);
        std::vector<Value> parts = {x, operand(x->dtype(), shape), b_.map(MapOp::Neg, {x})};
        std::rotate(parts.begin(), parts.begin() + below(3), parts.end());
        return b_.concat(parts, axis);
      }
      case 5: {
        const Size rest = *exact_div(element_count(shape), size);
        return b_.reshape(x, below(2) == 0 ? Shape{size, rest} : Shape{rest, size});
      }
      default: return b_.reshape(x, {element_count(shape)});
    }
  }

  Value computed(Value x, int axis) {
    Shape shape = x->shape();
    const auto bounded = [&](Value sum) { return b_.map(MapOp::Rem, sum, int64_t{5}); };
    switch (below(7)) {
      case 0: return bounded(b_.reduce(ReduceOp::Sum, x, {axis}));
      case 1: return bounded(b_.scan(ReduceOp::Sum, x, axis));
      case 2: return b_.map(MapOp::Sub, {x, b_.reduce(ReduceOp::Max, x, {axis})});
      case 3: {
        const auto last = static_cast<double>(std::max<int64_t>(shape[0].lower_bound() - 1, 0));
        return b_.gather(x, {make_input_(DType::Int64, {1 + below(3), 1 + below(20)}, {0, last})});
      }
      case 4: return b_.map(MapOp::Min, {x, b_.cast(b_.iota(shape, axis), x->dtype())});
      case 5:
        if (x->rank() > 1 && shape.back().upper_bound() < 200) {
          return b_.map(MapOp::Min, b_.matmul(bounded(x), operand(x->dtype(), {shape.back(), 1 + below(40)})),
                        int64_t{9});
        }
        [[fallthrough]];
      default: shape[axis] = 1; return b_.map(MapOp::Add, {x, operand(x->dtype(), shape)});
    }
  }

  GraphBuilder& b_;
  MakeInput make_input_;
  std::mt19937 random_;
};

// --gtest_random_seed picks other graphs.
TEST_P(Conformance, RandomChains) {
  const Size varying = b.symbol("varying", {1, 8, 40});
  expect("sets the symbol", input(DType::Int8, {varying}));
  RandomChain chain(
      b, [&](DType dtype, const Shape& shape, Interval values) { return input(dtype, shape, values); },
      GTEST_FLAG_GET(random_seed));
  for (int i = 0; i < 40; ++i) expect("chain", chain.grow(varying));
  check({{1}, {7}, {32}});
}

}  // namespace
}  // namespace roost::testing
