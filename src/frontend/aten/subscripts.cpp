#include "frontend/aten/subscripts.h"

#include <algorithm>
#include <numeric>

#include "frontend/indexing.h"
#include "frontend/ordering.h"

namespace roost::aten {
namespace {

std::vector<int> inverse(const std::vector<int>& order) {
  std::vector<int> back(order.size());
  for (int axis = 0; axis < std::ssize(order); ++axis) back[order[axis]] = axis;
  return back;
}

}  // namespace

bool is_mask(Value index) { return index->dtype() == DType::Bool || index->dtype() == DType::UInt8; }

Value at_least_vector(GraphBuilder& builder, Value x) { return x->rank() == 0 ? builder.reshape(x, {1}) : x; }

Subscripts::Subscripts(GraphBuilder& builder, Value x, const std::vector<Item>& entries)
    : builder_(builder), x_(x) {
  int axis = 0;
  for (const Item& entry : entries) {
    const Value* given = entry.as<Value>();
    if (given == nullptr) {
      ++axis;
    } else if (!is_mask(*given)) {
      indices_.push_back(frontend::from_front(builder, *given, x_->size(axis)));
      order_.push_back(axis++);
    } else {
      if ((*given)->rank() == 0) x_ = frontend::unsqueeze(builder, x_, axis);
      const Value mask = builder.cast(at_least_vector(builder, *given), DType::Bool);
      std::ranges::copy(frontend::unravel(builder, frontend::true_positions(builder, mask), mask->shape()),
                        std::back_inserter(indices_));
      for (const Size& size : mask->shape()) {
        builder.require(equal(size, x_->size(axis)).requirement());
        order_.push_back(axis++);
      }
    }
  }
  if (indices_.empty()) {
    x_ = frontend::unsqueeze(builder, x_, 0);
    indices_ = {builder.size_value(0)};
    order_ = {0};
  }
  // The axes of adjacent indices take their place, and those of scattered ones go in front.
  if (order_.back() - order_.front() + 1 == std::ssize(order_)) leading_ = order_.front();
  for (axis = 0; axis < x_->rank(); ++axis) {
    if (std::ranges::count(order_, axis) == 0) order_.push_back(axis);
  }
}

Value Subscripts::gathered() const { return builder_.gather(builder_.transpose(x_, order_), indices_); }

std::vector<int> Subscripts::result_order() const {
  std::vector<int> order(gathered()->rank());
  std::iota(order.begin(), order.end(), 0);
  const auto end_of_indices = order.end() - (x_->rank() - std::ssize(indices_));
  std::rotate(order.begin(), end_of_indices, end_of_indices + leading_);
  return order;
}

Value Subscripts::read() const { return builder_.transpose(gathered(), result_order()); }

Value Subscripts::write(Value values, std::optional<ReduceOp> fold) const {
  const Shape shape = read()->shape();
  while (values->rank() > std::ssize(shape)) values = frontend::drop_axes(builder_, values, {0});
  const Value updates = builder_.transpose(builder_.broadcast(values, shape), inverse(result_order()));
  return builder_.transpose(builder_.scatter(builder_.transpose(x_, order_), updates, indices_, fold),
                            inverse(order_));
}

}  // namespace roost::aten
