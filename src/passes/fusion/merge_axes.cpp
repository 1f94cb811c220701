#include "passes/fusion/merge_axes.h"

#include <algorithm>

namespace roost {
namespace {

std::vector<Size*> offsets_of(Formula& formula) {
  std::vector<Size*> offsets;
  for (Term& term : formula.terms) offsets.push_back(&term.index);
  for (Store& store : formula.stores) offsets.push_back(&store.offset);
  return offsets;
}

/// Makes axis `outer + 1` run over both axes, if nothing then needs `outer`.
bool absorb_into_next(LoopKernel& loop, int outer) {
  const int inner = outer + 1;
  const Size extent = loop.extents[outer] * loop.extents[inner];
  const Size old_inner =
      Size::index(inner, extent) - Size::index(outer, loop.extents[outer]) * loop.extents[inner];
  const std::vector<Size*> offsets = offsets_of(loop.body);
  std::vector<Size> merged;
  for (const Size* offset : offsets) {
    merged.push_back(offset->substitute([&](const Factor& factor) {
      return factor.kind == Factor::Kind::Index && factor.id == inner ? std::optional(old_inner)
                                                                      : std::nullopt;
    }));
    if (merged.back().uses_index(outer)) return false;
  }
  for (size_t i = 0; i < offsets.size(); ++i) *offsets[i] = merged[i];
  loop.extents[inner] = extent;
  return true;
}

void remove_axis(LoopKernel& loop, int axis) {
  loop.extents.erase(loop.extents.begin() + axis);
  for (Size* offset : offsets_of(loop.body)) {
    *offset = offset->substitute([&](const Factor& factor) {
      return factor.kind == Factor::Kind::Index && factor.id > axis
                 ? std::optional(Size::index(factor.id - 1, factor.left))
                 : std::nullopt;
    });
  }
  for (Term& term : loop.body.terms) {
    if (term.kind == Term::Kind::Subscript) --term.variable;
  }
}

}  // namespace

void merge_axes(LoopKernel& loop) {
  const bool folds = std::ranges::any_of(loop.body.terms, [](const Term& term) {
    return term.kind == Term::Kind::Reduce || term.kind == Term::Kind::Scan;
  });
  const auto free_axes = [&] { return static_cast<int>(loop.extents.size()) - (folds ? 1 : 0); };
  for (int axis = free_axes(); axis-- > 0;) {
    if (loop.extents[axis] == 1 && loop.extents.size() > 1) remove_axis(loop, axis);
  }
  for (int axis = free_axes() - 1; axis-- > 0;) {
    if (absorb_into_next(loop, axis)) remove_axis(loop, axis);
  }
}

}  // namespace roost
