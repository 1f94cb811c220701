#include "frontend/pooling.h"

#include <limits>
#include <numeric>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "ir/operator_table.h"

namespace roost::frontend {
namespace {

std::vector<int> axes_from(int first, size_t count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

int first_pooled_axis(Value x, size_t count) {
  if (count == 0 || x->rank() < static_cast<int>(count))
    fail<FormatError>("cannot pool {} axes of the shape {}", count, to_string(x->shape()));
  return x->rank() - static_cast<int>(count);
}

Term fold_windows(ReduceOp op, const Term& x, int first, const std::vector<AxisReads>& reads,
                  std::optional<Scalar> padding) {
  GraphBuilder& builder = x.builder();
  if (!is_worth_unrolling(reads)) {
    const std::vector<int> axes = axes_from(first + static_cast<int>(reads.size()), reads.size());
    const Value windows = gather_windows(builder, x, first, reads, padding);
    return x.with(drop_axes(builder, builder.reduce(op, windows, axes), axes));
  }
  const std::vector<Value> taps = gather_taps(builder, x, first, reads, padding);
  Term result = x.with(taps[0]);
  for (size_t tap = 1; tap < taps.size(); ++tap) result = result.map(combiner(op), x.with(taps[tap]));
  return result;
}

}  // namespace

Pooling::Pooling(const Term& x, const Slidings& slidings, bool rounds_up)
    : x_(x), first_axis_(first_pooled_axis(x, slidings.size())) {
  GraphBuilder& builder = x.builder();
  int axis = first_axis_;
  for (const Sliding& sliding : slidings) {
    const Size& extent = x->size(axis++);
    op::WindowAxis window = slide(builder, sliding, extent, rounds_up);
    is_global_ &= extent == sliding.size && sliding.dilation == 1 && sliding.before == 0 &&
                  sliding.after == 0 && window.length == 1;
    padding_repeats_ &=
        sliding.dilation == 1 && provably_le(max(sliding.before, sliding.after), sliding.size - 1);
    reads_.push_back(window_reads(builder, window, extent));
    window.before = 0;
    padded_reads_.push_back(window_reads(builder, window, extent + sliding.before + sliding.after));
  }
}

Pooling::Pooling(const Term& x, const Shape& lengths)
    : x_(x), first_axis_(first_pooled_axis(x, lengths.size())) {
  GraphBuilder& builder = x.builder();
  int axis = first_axis_;
  for (const Size& length : lengths) {
    const Size& extent = x->size(axis++);
    is_global_ &= length == 1;
    if (const auto size = exact_div(extent, length); size && size->is_constant() && *size != 0) {
      reads_.push_back(window_reads(builder, {size->constant(), size->constant(), 1, 0, length}, extent));
      continue;
    }
    const Shape shape{length, ceil_div(extent, length) + 1};
    const auto edge = [&](const Size& offset) {
      return x.with(builder.add(op::Iota{shape, offset, {extent, 0}})) / x.with(builder.size_value(length));
    };
    const Term positions = edge(0) + x.with(builder.iota(shape, 1));
    const Term last = edge(extent - 1);
    reads_.push_back({positions.map(MapOp::Min, last), positions <= last});
  }
  padded_reads_ = reads_;
}

Term Pooling::fold(ReduceOp op, const Term& x) const {
  if (is_global_) return x.with(x.builder().reduce(op, x, axes_from(first_axis_, reads_.size())));
  std::optional<Scalar> padding;
  if (op != ReduceOp::Max || !padding_repeats_) padding = identity(op, x->dtype());
  if (is_worth_unrolling(reads_)) return fold_windows(op, x, first_axis_, reads_, padding);
  // One axis at a time takes the sum of the window's sizes in loads, rather than their product.
  Term result = x;
  int axis = first_axis_;
  for (const AxisReads& reads : reads_) result = fold_windows(op, result, axis++, {reads}, padding);
  return result;
}

Value Pooling::maximum() const { return fold(ReduceOp::Max, x_); }

Value Pooling::place_of_maximum(Value numbers) const {
  GraphBuilder& builder = x_.builder();
  const std::vector<int> axes = axes_from(x_->rank(), reads_.size());
  const auto windows = [&](Value x, const Scalar& padding) {
    return x_.with(gather_windows(builder, x, first_axis_, reads_, padding));
  };
  const auto reduced = [&](ReduceOp op, Value x) { return x_.with(builder.reduce(op, x, axes)); };
  const Term values = windows(x_, identity(ReduceOp::Max, x_->dtype()));
  const Term places = windows(builder.broadcast(numbers, x_->shape()), int64_t{-1});
  const Term none = x_.with(builder.constant(std::numeric_limits<int64_t>::max(), DType::Int64));
  const Term wins = (values == reduced(ReduceOp::Max, values)) & (places != -1);
  Term place = reduced(ReduceOp::Min, where(wins, places, none));
  if (is_float(x_->dtype())) {
    const Term last_nan = reduced(ReduceOp::Max, where(values.map(MapOp::IsNan), places, places.like(-1)));
    place = where(last_nan < 0, place, last_nan);
  }
  return drop_axes(builder, place, axes);
}

Term Pooling::sum() const { return fold(ReduceOp::Sum, x_.widened()); }

Term Pooling::mean(bool counts_padding) const {
  GraphBuilder& builder = x_.builder();
  const Term total = sum();
  if (is_global_) return total / x_.with(builder.size_value(element_count(space()))).to(total->dtype());
  Term count = x_.with(builder.size_value(1));
  size_t later_axes = reads_.size();
  for (const AxisReads& reads : counts_padding ? padded_reads_ : reads_) {
    Shape shape(later_axes--, 1);
    shape[0] = reads.inside->size(0);
    const Value along = builder.reduce(ReduceOp::Sum, builder.cast(reads.inside, DType::Int64), {1});
    count = count * x_.with(builder.reshape(along, shape));
  }
  return total / count.to(total->dtype());
}

Term Pooling::norm(double order) const {
  const Term total = fold(ReduceOp::Sum, x_.widened().map(MapOp::Abs).map(MapOp::Pow, order));
  return order == 2 ? total.map(MapOp::Sqrt) : total.map(MapOp::Pow, 1 / order);
}

Value unpool(GraphBuilder& builder, Value x, Value positions, const Shape& space) {
  const int first = first_pooled_axis(x, space.size());
  positions = conform(builder, positions, x->shape(), "the indices");
  Shape shape(x->shape().begin(), x->shape().begin() + first);
  const Size planes = element_count(shape);
  const Shape flat{planes, element_count(std::span(x->shape()).subspan(first))};
  const Value zeros = builder.full({planes, element_count(space)}, convert(0.0, x->dtype()), x->dtype());
  shape.insert(shape.end(), space.begin(), space.end());
  const std::vector<Value> places{builder.iota(flat, 0), builder.reshape(positions, flat)};
  return builder.reshape(builder.scatter(zeros, builder.reshape(x, flat), places), shape);
}

}  // namespace roost::frontend
