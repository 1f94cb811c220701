#include "passes/weights/layout.h"

#include <algorithm>

#include "ir/operator_table.h"
#include "target/mover.h"

namespace roost {
namespace {

constexpr size_t most_parts = 1 << 16;

Extents shape_of(const Node& node) { return evaluate(node.shape(), {}); }
Extents strides_of(const Node& node) { return Tensor::view(nullptr, node.dtype(), shape_of(node)).strides(); }

/// Cuts a region, whose axes are in storage order, until each axis either steps over whole rows of `row`
/// elements or stays inside one.
bool cut_at_rows(const Region& region, int64_t row, std::vector<Region>& cut) {
  const auto crossing = std::ranges::find_if(
      region.axes, [&](const CopyAxis& axis) { return axis.extent > 1 && axis.to_stride % row != 0; });
  int64_t reach = 0;
  for (auto axis = crossing; axis != region.axes.end(); ++axis) reach += (axis->extent - 1) * axis->to_stride;
  if (region.to % row + reach < row) {
    cut.push_back(region);
    return true;
  }
  const auto [extent, to_stride, from_stride] = *crossing;
  if (row % to_stride != 0 || region.to % to_stride + reach >= extent * to_stride) return false;

  const int64_t per_row = row / to_stride;
  const int64_t head = std::min(extent, (per_row - region.to % row / to_stride) % per_row);
  const int64_t rows = (extent - head) / per_row;
  const auto add = [&](int64_t first, int64_t repeats, int64_t length) {
    if (repeats * length == 0) return;
    Region& part = cut.emplace_back(region);
    part.to += first * crossing->to_stride;
    part.from += first * crossing->from_stride;
    const auto axis = part.axes.begin() + (crossing - region.axes.begin());
    axis->extent = length;
    part.axes.insert(axis, {repeats, row, crossing->from_stride * per_row});
  };
  add(0, 1, head);
  add(head, rows, per_row);
  add(head + rows * per_row, 1, (extent - head) % per_row);
  return true;
}

/// A part in the coordinates of its node.
struct Box {
  /// `steps.to_stride` counts positions along `axis`.
  struct Run {
    int axis;
    CopyAxis steps;
  };
  Part part;
  Extents start;
  std::vector<Run> runs;

  /// The part, if the node's axes lay `strides` apart from `offset` on.
  Part placed(const Extents& strides, int64_t offset = 0) const {
    Part result = part;
    result.region.to = offset;
    result.region.axes.clear();
    for (size_t axis = 0; axis < start.size(); ++axis) result.region.to += start[axis] * strides[axis];
    for (const auto& [axis, steps] : runs)
      result.region.axes.push_back({steps.extent, steps.to_stride * strides[axis], steps.from_stride});
    result.region.axes = in_storage_order(std::move(result.region.axes));
    return result;
  }
};

Box box_of(Part part, const Extents& strides) {
  Box box{std::move(part), {}, {}};
  int64_t rest = box.part.region.to;
  for (const int64_t stride : strides) {
    box.start.push_back(rest / stride);
    rest %= stride;
  }
  for (const CopyAxis& axis : box.part.region.axes) {
    if (axis.extent == 1) continue;
    const auto along =
        std::ranges::find_if(strides, [&](int64_t stride) { return stride <= axis.to_stride; });
    box.runs.push_back({static_cast<int>(along - strides.begin()),
                        {axis.extent, axis.to_stride / *along, axis.from_stride}});
  }
  return box;
}

std::optional<std::vector<Box>> boxes_of(const Layout& layout, const Node& node) {
  const Extents strides = strides_of(node);
  std::vector<Box> boxes;
  for (const Part& part : layout) {
    std::vector<Region> regions{part.region};
    for (const int64_t row : strides) {
      std::vector<Region> cut;
      for (const Region& region : regions) {
        if (!cut_at_rows(region, row, cut)) return std::nullopt;
      }
      regions = std::move(cut);
    }
    for (Region& region : regions)
      boxes.push_back(box_of({part.source, part.dtype, std::move(region), part.is_whole}, strides));
  }
  return boxes;
}

/// Keeps what the slice takes, which may be nothing. False if the box is not one run along its axis.
bool clip(Box box, const op::Slice& slice, const Extents& strides, Layout& layout) {
  const auto is_along = [&](const Box::Run& run) { return run.axis == slice.axis; };
  if (std::ranges::none_of(box.runs, is_along)) box.runs.push_back({slice.axis, {1, 1, 0}});
  CopyAxis& steps = std::ranges::find_if(box.runs, is_along)->steps;
  if (std::ranges::count_if(box.runs, is_along) > 1 || steps.to_stride != 1 || slice.step == 0) return false;

  // Position i of the result reads position origin + i * step of the run.
  const int64_t origin = slice.start.constant() - box.start[slice.axis];
  const int64_t pace = std::abs(slice.step);
  const int64_t nearest = slice.step > 0 ? -origin : origin - (steps.extent - 1);
  const int64_t farthest = nearest + steps.extent - 1;
  const int64_t first = nearest <= 0 ? 0 : (nearest - 1) / pace + 1;
  const int64_t end = farthest < 0 ? 0 : std::min(slice.length.constant(), farthest / pace + 1);
  if (first >= end) return true;
  box.part.region.from += (origin + first * slice.step) * steps.from_stride;
  box.start[slice.axis] = first;
  steps = {end - first, 1, end - first == 1 ? 0 : steps.from_stride * slice.step};
  layout.push_back(box.placed(strides));
  return true;
}

std::optional<Layout> converted(Layout layout, const Node& cast) {
  for (Part& part : layout) {
    if (part.dtype != cast.inputs[0]->dtype() || !converts_exactly(part.source->dtype(), part.dtype))
      return std::nullopt;
    part.dtype = cast.dtype();
  }
  return layout;
}

/// Adds the boxes of one operand of a Transpose, Broadcast, Slice or Concat.
bool place(const Node& node, Value operand, std::vector<Box> boxes, int64_t concat_start, Layout& layout) {
  const Extents strides = strides_of(node);
  for (Box& box : boxes) {
    if (const auto* transpose = node.as<op::Transpose>()) {
      Extents moved(strides.size());
      for (size_t axis = 0; axis < strides.size(); ++axis) moved[transpose->order[axis]] = strides[axis];
      layout.push_back(box.placed(moved));
    } else if (const auto* slice = node.as<op::Slice>()) {
      // A slice of a result is better computed alone.
      if (!box.part.source->inputs.empty() || box.part.source->is<op::Iota>()) return false;
      box.part.is_whole &= node.shape() == operand->shape();
      if (!clip(std::move(box), *slice, strides, layout)) return false;
    } else if (const auto* concat = node.as<op::Concat>()) {
      layout.push_back(box.placed(strides, concat_start * strides[concat->axis]));
    } else {
      for (int axis = 0; axis < node.rank(); ++axis) {
        if (operand->rank() == 0 || operand->size(axis) == 1)
          box.runs.push_back({axis, {node.size(axis).constant(), 1, 0}});
      }
      layout.push_back(box.placed(strides));
    }
  }
  return true;
}

}  // namespace

Layout own_layout(const Node& node) {
  const int64_t elements = element_count(node.shape()).constant();
  if (elements == 0) return {};
  return {{&node, node.dtype(), {0, 0, {{elements, 1, 1}}}}};
}

bool only_moves(const Node& node) {
  return is_view(node) || node.is<op::Concat>() || node.is<op::Transfer>() || node.is<op::Bitcast>() ||
         (node.is(MapOp::Cast) && is_float(node.dtype()) && is_float(node.inputs[0]->dtype()));
}

std::optional<Layout> derive_layout(const Node& node, std::span<const Layout* const> operands) {
  if (element_count(node.shape()) == 0) return Layout();
  if (node.is<op::Reshape>() || node.is<op::Transfer>() || node.is<op::Bitcast>()) return *operands[0];
  if (node.is(MapOp::Cast)) return converted(*operands[0], node);
  Layout layout;
  int64_t concat_start = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    std::optional<std::vector<Box>> boxes = boxes_of(*operands[i], *node.inputs[i]);
    if (!boxes || !place(node, node.inputs[i], std::move(*boxes), concat_start, layout)) return std::nullopt;
    if (layout.size() > most_parts) return std::nullopt;
    if (const auto* concat = node.as<op::Concat>())
      concat_start += node.inputs[i]->size(concat->axis).constant();
  }
  return layout;
}

}  // namespace roost
