#include "backends/cpu/split_axis.h"

#include <algorithm>

#include "backends/cpu/interpreter.h"

namespace roost::cpu {
namespace {

/// The length of the rows that the last axis had better be cut into.
std::optional<Size> shorter_row(const LoopKernel& kernel) {
  const int axis = static_cast<int>(kernel.extents.size()) - 1;
  const Size& extent = kernel.extents.back();
  std::optional<Size> length;
  const auto gives_length = [&](const Factor& factor) {
    if (factor.kind != Factor::Kind::FloorDiv && factor.kind != Factor::Kind::Mod) return false;
    const std::optional<AffineForm> dividend = affine_in(factor.left, axis);
    if (!dividend || dividend->stride != 1 || !exact_div(dividend->base, factor.right)) return false;
    const std::optional<Size> parts = exact_div(extent, factor.right);
    if (!parts || *parts == 1 || factor.right.lower_bound() < 0) return false;
    // Offsets within a row that fits a tile are computed only once, which beats having very short rows.
    if (factor.right.upper_bound() < lane_group && extent.upper_bound() <= tile_elements) return false;
    length = factor.right;
    return true;
  };
  const auto uses = [&](const Term& term) { return term.index.contains(gives_length); };
  return std::ranges::any_of(kernel.body.terms, uses) ? length : std::nullopt;
}

}  // namespace

LoopKernel split_last_axis(LoopKernel kernel) {
  const auto needs_row = [](const Term& term) {
    return term.kind == Term::Kind::Reduce || term.kind == Term::Kind::Scan;
  };
  if (std::ranges::any_of(kernel.body.terms, needs_row)) return kernel;
  while (const std::optional<Size> length = shorter_row(kernel)) {
    const int axis = static_cast<int>(kernel.extents.size()) - 1;
    const Size parts = *exact_div(kernel.extents.back(), *length);
    kernel.extents.back() = parts;
    kernel.extents.push_back(*length);
    const auto replacement = [&](const Factor& factor) -> std::optional<Size> {
      if (factor.kind != Factor::Kind::Index || factor.id < axis) return std::nullopt;
      if (factor.id > axis) return Size::index(factor.id + 1, factor.left);
      return Size::index(axis, parts) * *length + Size::index(axis + 1, *length);
    };
    for (Term& term : kernel.body.terms) {
      term.index = term.index.substitute(replacement);
      if (term.kind == Term::Kind::Subscript) ++term.variable;
    }
    for (Store& store : kernel.body.stores) store.offset = store.offset.substitute(replacement);
  }
  return kernel;
}

}  // namespace roost::cpu
