#include "backends/cpu/split_loop.h"

#include <algorithm>

#include "backends/cpu/interpreter.h"

namespace roost::cpu {
namespace {

using Kind = Term::Kind;

constexpr size_t most_pieces = 16;

/// Replaces the index variables for which `replacement` gives something.
void reindex(Formula& body, const std::function<std::optional<Size>(const Factor&)>& replacement) {
  const auto of_index = [&](const Factor& factor) {
    return factor.kind == Factor::Kind::Index ? replacement(factor) : std::nullopt;
  };
  for (Term& term : body.terms) term.index = term.index.substitute(of_index);
  for (Store& store : body.stores) store.offset = store.offset.substitute(of_index);
}

/// If `term` asks whether one index is less than another: the first less the second.
std::optional<Size> compared_gap(const Formula& body, const Term& term) {
  if (term.kind != Kind::Map || term.op != MapOp::Lt) return std::nullopt;
  const Term& left = body.terms[term.operands[0]];
  const Term& right = body.terms[term.operands[1]];
  if (left.kind != Kind::Index || right.kind != Kind::Index) return std::nullopt;
  return left.index - right.index;
}

/// Turns each Where whose condition the indices' ranges decide into a copy of the operand that it picks.
void settle_choices(Formula& body) {
  for (Term& term : body.terms) {
    if (term.kind != Kind::Map || term.op != MapOp::Where) continue;
    const std::optional<Size> gap = compared_gap(body, body.terms[term.operands[0]]);
    if (!gap || (gap->upper_bound() >= 0 && gap->lower_bound() < 0)) continue;
    term.op = MapOp::Cast;
    term.operands = {term.operands[gap->upper_bound() < 0 ? 1 : 2]};
  }
}

struct Cut {
  int axis;
  int64_t position;
};

/// A place on one side of which some comparison of indices has one answer.
std::optional<Cut> find_cut(const LoopKernel& kernel) {
  for (const Term& term : kernel.body.terms) {
    const std::optional<Size> gap = compared_gap(kernel.body, term);
    for (int axis = 0; gap && axis < std::ssize(kernel.extents); ++axis) {
      const std::optional<AffineForm> form = affine_in(*gap, axis);
      if (!form || !form->stride.is_constant() || form->stride.constant() <= 0) continue;
      const int64_t stride = form->stride.constant();
      const int64_t least = form->base.lower_bound();
      const int64_t most = form->base.upper_bound();
      // Unless the other indices leave at most one position in doubt, the cuts would go on and on.
      if (least >= 0 || most >= least + stride) continue;
      for (const int64_t base : {most, least}) {
        const int64_t position = ceil_div(-base, stride).constant();
        if (position > 0 && position < kernel.extents[axis].lower_bound()) return Cut{axis, position};
      }
    }
  }
  return std::nullopt;
}

LoopKernel piece_of(LoopKernel kernel, int axis, int64_t start, const Size& length) {
  kernel.extents[axis] = length;
  reindex(kernel.body, [&](const Factor& index) {
    return index.id == axis ? std::optional(Size::index(axis, length) + start) : std::nullopt;
  });
  settle_choices(kernel.body);
  return kernel;
}

/// The length of the rows that the last axis had better be split into.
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

void split_last_axis(LoopKernel& kernel, const Size& length) {
  const int axis = static_cast<int>(kernel.extents.size()) - 1;
  const Size parts = *exact_div(kernel.extents.back(), length);
  kernel.extents.back() = parts;
  kernel.extents.push_back(length);
  reindex(kernel.body, [&](const Factor& index) -> std::optional<Size> {
    if (index.id < axis) return std::nullopt;
    if (index.id > axis) return Size::index(index.id + 1, index.left);
    return Size::index(axis, parts) * length + Size::index(axis + 1, length);
  });
  for (Term& term : kernel.body.terms) {
    if (term.kind == Kind::Subscript) ++term.variable;
  }
}

/// Swaps the last two axes if rows are so short that finding them would outweigh the work on them.
void lengthen_rows(LoopKernel& kernel) {
  constexpr int64_t short_row = 4;
  const int outer = static_cast<int>(kernel.extents.size()) - 2;
  if (outer < 0 || kernel.extents.back().upper_bound() > short_row ||
      kernel.extents[outer].upper_bound() < tile_elements)
    return;
  const auto is_strided = [&](const Term& term) {
    return term.kind != Kind::Subscript && affine_in(term.index, outer);
  };
  if (!std::ranges::all_of(kernel.body.terms, is_strided)) return;
  std::swap(kernel.extents[outer], kernel.extents.back());
  reindex(kernel.body, [&](const Factor& index) {
    return index.id >= outer ? std::optional(Size::index(2 * outer + 1 - index.id, index.left))
                             : std::nullopt;
  });
}

}  // namespace

std::vector<LoopKernel> split_loop(const LoopKernel& kernel) {
  std::vector<LoopKernel> pieces = {kernel};
  const auto needs_row = [](const Term& term) {
    return term.kind == Kind::Reduce || term.kind == Kind::Scan;
  };
  if (std::ranges::any_of(kernel.body.terms, needs_row)) return pieces;
  for (size_t i = 0; i < pieces.size();) {
    if (const std::optional<Size> length = shorter_row(pieces[i])) {
      split_last_axis(pieces[i], *length);
    } else if (const std::optional<Cut> cut = find_cut(pieces[i]); cut && pieces.size() < most_pieces) {
      const auto [axis, position] = *cut;
      pieces.push_back(piece_of(pieces[i], axis, position, pieces[i].extents[axis] - position));
      pieces[i] = piece_of(pieces[i], axis, 0, position);
    } else {
      lengthen_rows(pieces[i++]);
    }
  }
  return pieces;
}

}  // namespace roost::cpu
