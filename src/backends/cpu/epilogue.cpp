#include "backends/cpu/epilogue.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace roost::cpu {
namespace {

using Kind = Term::Kind;
using Place = AffineEpilogue::Place;

/// Takes an epilogue apart from its store backwards.
class AffineMatcher {
 public:
  AffineMatcher(const ProductKernel& kernel, const std::vector<Argument>& arguments)
      : terms_(kernel.epilogue.terms),
        arguments_(arguments),
        store_(kernel.epilogue.stores[0]),
        column_(Size::index(static_cast<int>(kernel.extents.size()) - 1, kernel.extents.back())),
        rest_(store_.term) {}

  std::optional<AffineEpilogue> match() && {
    if (arguments_[store_.argument].dtype != DType::Float32) return std::nullopt;
    AffineEpilogue affine{{arguments_[store_.argument].buffer, 0}};
    affine.limits.high = take_limit(MapOp::Min).value_or(affine.limits.high);
    affine.limits.low = take_limit(MapOp::Max).value_or(affine.limits.low);
    affine.residual = take_load(MapOp::Add, store_.offset);
    affine.shift = take_load(MapOp::Add, column_);
    affine.scale = take_load(MapOp::Mul, column_);
    const bool is_whole = terms_[rest_].kind == Kind::Accumulator && terms_[rest_].type == DType::Float32;
    return is_whole ? std::optional(affine) : std::nullopt;
  }

 private:
  /// If what is left is `op` of a term that `read` accepts and another, leaves the other.
  template <class Read>
  auto take(MapOp op, Read read) -> decltype(read(Term{})) {
    const Term& term = terms_[rest_];
    if (term.kind != Kind::Map || term.op != op || term.type != DType::Float32) return std::nullopt;
    for (const int side : {1, 0}) {
      if (auto found = read(terms_[term.operands[side]])) {
        rest_ = term.operands[1 - side];
        return found;
      }
    }
    return std::nullopt;
  }

  std::optional<float> take_limit(MapOp op) {
    return take(op, [](const Term& term) {
      const bool is_number = term.kind == Kind::Constant && !std::isnan(scalar_as<double>(term.value));
      return is_number ? std::optional(static_cast<float>(scalar_as<double>(term.value))) : std::nullopt;
    });
  }

  std::optional<Place> take_load(MapOp op, const Size& position) {
    return take(op, [&](const Term& term) -> std::optional<Place> {
      if (term.kind != Kind::Load || arguments_[term.argument].dtype != DType::Float32) return std::nullopt;
      const Size offset = term.index - position;
      if (offset.contains([](const Factor& factor) { return factor.kind == Factor::Kind::Index; }))
        return std::nullopt;
      return Place{arguments_[term.argument].buffer, offset};
    });
  }

  const std::vector<Term>& terms_;
  const std::vector<Argument>& arguments_;
  const Store& store_;
  Size column_;
  int rest_;
};

}  // namespace

CompiledEpilogue::CompiledEpilogue(const ProductKernel& kernel, const std::vector<Argument>& arguments,
                                   DType sums)
    : program(make_program(kernel.extents, kernel.epilogue, arguments, sums)),
      affine(AffineMatcher(kernel, arguments).match()),
      sum_type(sums) {}

Epilogue::Epilogue(const CompiledEpilogue& compiled, std::span<const int64_t> symbols)
    : compiled_(compiled), bound_(compiled.program, symbols), symbols_(symbols.begin(), symbols.end()) {}

void Epilogue::place(ScratchLayout& layout, int64_t most_rows) {
  bound_.place(layout, std::min(most_rows, tile_elements), tile_elements);
}

EpilogueRunner::EpilogueRunner(const Epilogue& epilogue, void* const* buffers, std::byte* scratch)
    : compiled_(epilogue.compiled_), interpreter_(epilogue.bound_, buffers, scratch) {
  if (!compiled_.affine) return;
  const auto address = [&](const std::optional<Place>& place) {
    return place ? static_cast<float*>(buffers[place->buffer]) + place->offset.evaluate(epilogue.symbols_)
                 : nullptr;
  };
  const AffineEpilogue& affine = *compiled_.affine;
  finish_ = {address(affine.output), address(affine.residual), epilogue.extents().back(),
             address(affine.scale),  address(affine.shift),    affine.limits};
}

void EpilogueRunner::run(const Tile& block, Rows<const void> sums) {
  if (compiled_.affine) {
    return routine_(finish_.at(block.first_row, block.first_column),
                    {static_cast<const float*>(sums.data), sums.pitch}, block.rows, block.columns);
  }
  const int64_t tile_rows = std::bit_floor(static_cast<uint64_t>(tile_elements / block.columns));
  const int64_t row_bytes = sums.pitch * element_bytes(compiled_.sum_type);
  for (int64_t done = 0; done < block.rows; done += tile_rows) {
    const Tile tile{block.first_row + done, std::min(tile_rows, block.rows - done), block.first_column,
                    block.columns};
    interpreter_.run(compiled_.program.whole_rows, tile,
                     {static_cast<const std::byte*>(sums.data) + done * row_bytes, sums.pitch});
  }
}

}  // namespace roost::cpu
