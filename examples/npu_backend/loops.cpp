// The device's one instruction: a loop kernel, a row at a time.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "npu.h"
#include "roost/error.h"

namespace npu {
namespace {

using namespace roost;
using Row = std::vector<float>;

float reduce(ReduceOp op, std::span<const float> row) {
  const auto fold = [&](float identity, MapOp step) {
    return std::accumulate(row.begin(), row.end(), identity, operation_for(step));
  };
  if (op == ReduceOp::Sum) return fold(0, MapOp::Add);
  if (op == ReduceOp::Product) return fold(1, MapOp::Mul);
  return op == ReduceOp::Min ? fold(INFINITY, MapOp::Min) : fold(-INFINITY, MapOp::Max);
}

void run_row(const Kernel& kernel, const Frame& frame, Extents position, int64_t length) {
  const Formula& body = std::get<LoopKernel>(kernel.work).body;
  const auto element = [&](int argument, const Size& offset, int64_t column) -> float& {
    position.back() = column;
    auto* memory = static_cast<float*>(other_side(frame.buffers[kernel.arguments[argument].buffer]));
    return memory[offset.evaluate(frame.symbols, position)];
  };
  // Even an empty row has its reductions.
  const int64_t width = std::max<int64_t>(length, 1);
  std::vector<Row> rows;
  for (const Term& term : body.terms) {
    Row row(width);
    if (term.kind == Term::Kind::Constant) {
      row.assign(width, scalar_as<float>(term.value));
    } else if (term.kind == Term::Kind::Load) {
      const bool has_elements = kernel.arguments[term.argument].elements.evaluate(frame.symbols) > 0;
      for (int64_t i = 0; i < width && has_elements; ++i) row[i] = element(term.argument, term.index, i);
    } else if (term.kind == Term::Kind::Reduce) {
      row.assign(width, reduce(term.reduction, std::span(rows[term.operands[0]]).first(length)));
    } else if (term.kind == Term::Kind::Map && operation_for(term.op) != nullptr) {
      std::ranges::transform(rows[term.operands.front()], rows[term.operands.back()], row.begin(),
                             operation_for(term.op));
    } else {
      throw UnsupportedError("the NPU was given a term of an operator that it refuses");
    }
    rows.push_back(std::move(row));
  }
  for (const Store& store : body.stores) {
    for (int64_t i = 0; i < (store.per_row ? 1 : length); ++i)
      element(store.argument, store.offset, i) = rows[store.term][i];
  }
}

}  // namespace

Operation operation_for(MapOp op) {
  switch (op) {
    case MapOp::Neg: return [](float a, float) { return -a; };
    case MapOp::Exp: return [](float a, float) { return std::exp(a); };
    case MapOp::Add: return [](float a, float b) { return a + b; };
    case MapOp::Sub: return [](float a, float b) { return a - b; };
    case MapOp::Mul: return [](float a, float b) { return a * b; };
    case MapOp::Div: return [](float a, float b) { return a / b; };
    case MapOp::Min: return [](float a, float b) { return a < b || std::isnan(a) ? a : b; };
    case MapOp::Max: return [](float a, float b) { return a > b || std::isnan(a) ? a : b; };
    default: return nullptr;
  }
}

void run_loop(const Kernel& kernel, const Frame& frame) {
  const Extents extents = evaluate(std::get<LoopKernel>(kernel.work).extents, frame.symbols);
  const size_t outer = extents.size() - 1;
  if (std::ranges::count(std::span(extents).first(outer), 0) > 0) return;
  Extents position(extents.size());
  do {
    run_row(kernel, frame, position, extents.back());
  } while (step_on(std::span(position).first(outer), extents));
}

}  // namespace npu
