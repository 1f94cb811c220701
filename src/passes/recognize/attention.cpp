#include <cmath>
#include <limits>

#include "passes/recognize/masks.h"
#include "passes/recognize/patterns.h"

namespace roost {
namespace {

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// The most steps between the first product and the softmax.
constexpr int deepest_score = 8;

/// Whether `x` is its operand's matrices with another type or other leading axes.
bool keeps_matrices(Value x) {
  if (is_float_cast(x)) return true;
  if (!x->is<op::Reshape>()) return false;
  const Value source = x->inputs[0];
  return x->rank() >= 2 && source->rank() >= 2 && x->size(-1) == source->size(-1) &&
         x->size(-2) == source->size(-2);
}

bool is_valid_scale(double scale) { return std::isfinite(scale) && scale > 0; }

/// A step from the first product to the softmax that hides or shifts scores.
struct Masking {
  /// The addend, or a Bool that keeps where it equals `keeps_where` and gives `hidden` elsewhere.
  Value mask;
  /// What later steps multiply it by.
  double factor;
  bool keeps_where = true;
  double hidden = minus_infinity;
  DType dtype = DType::Float32;
};

struct Scores {
  Value product = nullptr;
  double scale = 1;
  /// The last step comes first.
  std::vector<Masking> maskings;
  /// [B, H], if some step has four axes.
  Shape leading;
};

/// Follows `x` back to the product of queries and keys.
std::optional<Scores> trace_scores(Value x, Scores scores, int depth = deepest_score) {
  if (x->rank() == 4 && scores.leading.empty()) scores.leading = {x->size(0), x->size(1)};
  if (const auto* product = x->as<op::MatMul>()) {
    if (x->inputs.size() != 2 || product->panels || !is_float(x->inputs[0]->dtype())) return std::nullopt;
    scores.product = x;
    return scores;
  }
  if (depth == 0) return std::nullopt;
  if (keeps_matrices(x)) return trace_scores(x->inputs[0], scores, depth - 1);
  if (const auto scaled = as_scaled(x); scaled && is_valid_scale(scaled->factor)) {
    scores.scale *= scaled->factor;
    return trace_scores(scaled->operand, scores, depth - 1);
  }
  if (x->is(MapOp::Add)) {
    for (const int side : {0, 1}) {
      Scores masked = scores;
      masked.maskings.push_back({x->inputs[1 - side], scores.scale});
      if (auto found = trace_scores(x->inputs[side], masked, depth - 1)) return found;
    }
  }
  if (x->is(MapOp::Where)) {
    const int kept = constant_of(x->inputs[2]) ? 1 : 2;
    const double hidden = constant_of(x->inputs[3 - kept]).value_or(0);
    // A finite filler replaces the score, which adding it matches only if the score vanishes in the sum.
    const bool absorbs =
        hidden == minus_infinity || (x->dtype() != DType::Float16 && swamps_scores(hidden, x->dtype()));
    if (!absorbs) return std::nullopt;
    scores.maskings.push_back({x->inputs[0], scores.scale, kept == 1, hidden, x->dtype()});
    auto found = trace_scores(x->inputs[kept], scores, depth - 1);
    // It also replaces the masks before it, which a sum would keep.
    if (found && (hidden == minus_infinity || found->maskings.size() == scores.maskings.size())) return found;
  }
  return std::nullopt;
}

Value as_mask(Simplifier& make, const Masking& masking, const Shape& shape) {
  Value mask = make.reshape(masking.mask, shape);
  if (mask->dtype() != DType::Bool) return make.map(MapOp::Mul, {mask, make.full_like(mask, masking.factor)});
  if (!masking.keeps_where) mask = make.map(MapOp::Not, {mask});
  return make.map(MapOp::Where, {mask, make.full(shape, 0.0, masking.dtype),
                                 make.full(shape, masking.hidden * masking.factor, masking.dtype)});
}

/// Whether `test` is `holds` on the rows of `softmax` that are wholly masked.
bool tests_for_masked_rows(Value test, bool holds, Value softmax) {
  if (test->is(MapOp::IsNan)) return holds && test->inputs[0] == softmax;
  const Value row = unbroadcast(test);
  const bool inverted = row->is(MapOp::Not);
  const Value reduced = inverted ? row->inputs[0] : row;
  const bool all_hidden = holds != inverted;
  if (reduced->op != Operator(op::Reduce{all_hidden ? ReduceOp::Min : ReduceOp::Max, {softmax->rank() - 1}}))
    return false;
  const Value comparison = reduced->inputs[0];
  return comparison->is(all_hidden ? MapOp::Eq : MapOp::Ne) && comparison->inputs[0] == softmax->inputs[0] &&
         constant_of(comparison->inputs[1]) == minus_infinity;
}

struct Weights {
  Value softmax;
  bool zero_masked_rows;
};

/// Follows `x` back to a softmax over the last axis. Weights that are needed elsewhere have to be stored
/// anyway.
std::optional<Weights> trace_weights(Value x, const Origins& origins) {
  while (keeps_matrices(x) && !origins.is_shared(x)) x = x->inputs[0];
  if (origins.is_shared(x)) return std::nullopt;
  Weights weights{x, x->is(MapOp::Where)};
  if (weights.zero_masked_rows) {
    const bool zero_first = constant_of(x->inputs[1]) == 0.0;
    weights.softmax = x->inputs[zero_first ? 2 : 1];
    if (constant_of(x->inputs[zero_first ? 1 : 2]) != 0.0 || !weights.softmax->is<op::Softmax>() ||
        !tests_for_masked_rows(x->inputs[0], zero_first, weights.softmax)) {
      return std::nullopt;
    }
  }
  return weights.softmax->op == Operator(op::Softmax{x->rank() - 1}) ? std::optional(weights) : std::nullopt;
}

/// Moves a constant factor of queries or keys into `scale`.
Value without_scale(Simplifier& make, Value x, double& scale) {
  for (const MapOp op : {MapOp::Mul, MapOp::Div}) {
    const std::vector<Value> operands = operands_under_views(make, x, op);
    const double constant = operands.empty() ? 0 : constant_of(operands[1]).value_or(0);
    const double total = op == MapOp::Mul ? scale * constant : scale / constant;
    if (!is_valid_scale(total)) continue;
    scale = total;
    return operands[0];
  }
  return x;
}

/// [B, H] for the matrices of `q`, as they were before any flattening.
Shape leading_axes(const Scores& scores, Value q) {
  if (!scores.leading.empty()) return scores.leading;
  if (q->is<op::Reshape>() && keeps_matrices(q) && q->inputs[0]->rank() == 4) q = q->inputs[0];
  const std::span<const Size> leading = std::span(q->shape()).first(q->rank() - 2);
  if (leading.empty()) return {1, 1};
  return {leading[0], element_count(leading.subspan(1))};
}

/// Drops the repeats of heads that were expanded to match the queries'.
void group_heads(Simplifier& make, Value& k, Value& v) {
  if (!k->size(2).is_constant()) return;
  const int64_t heads = k->size(2).constant();
  for (int64_t repeats = heads; repeats > 1; --repeats) {
    if (heads % repeats != 0) continue;
    const auto distinct_heads = [&](Value x) -> Value {
      const Value split = make.reshape(x, {x->size(0), x->size(1), heads / repeats, repeats, x->size(3)});
      if (!is_stretched(split, 3)) return nullptr;
      return make.reshape(make.slice(split, 3, 0, 1), {x->size(0), x->size(1), heads / repeats, x->size(3)});
    };
    const Value keys = distinct_heads(k);
    const Value values = keys == nullptr ? nullptr : distinct_heads(v);
    if (values == nullptr) continue;
    k = keys;
    v = values;
    return;
  }
}

}  // namespace

Value match_attention(Simplifier& make, Value root, const Origins& origins) {
  const op::MatMul& last = *root->as<op::MatMul>();
  if (root->inputs.size() != 2 || last.panels) return nullptr;
  const auto weights = trace_weights(root->inputs[0], origins);
  auto scores = weights ? trace_scores(weights->softmax->inputs[0], {}) : std::nullopt;
  if (!scores || !is_valid_scale(scores->scale)) return nullptr;

  Value q = without_scale(make, scores->product->inputs[0], scores->scale);
  Value k = without_scale(make, scores->product->inputs[1], scores->scale);
  Value v = root->inputs[1];
  const Shape leading = leading_axes(*scores, q);
  DType dtype = q->dtype();
  if (v->dtype() != dtype && dtype != DType::Float64) dtype = arithmetic_type(v->dtype());
  const auto arrange = [&](Value x, const std::vector<int>& order) {
    return make.transpose(
        make.reshape(make.cast(x, dtype), {leading[0], leading[1], x->size(-2), x->size(-1)}), order);
  };
  q = arrange(q, {0, 2, 1, 3});
  k = arrange(k, {0, 3, 1, 2});
  v = arrange(v, {0, 2, 1, 3});
  group_heads(make, k, v);

  Masks masks(make, std::nullopt);
  for (const Masking& masking : scores->maskings) {
    masks.add(as_mask(make, masking, {leading[0], leading[1], q->size(1), k->size(1)}));
  }
  const bool tf32 = last.tf32 && scores->product->as<op::MatMul>()->tf32;
  const Value result = masks.attend(q, k, v, {scores->scale, std::nullopt, weights->zero_masked_rows, tf32});
  return make.cast(make.reshape(make.transpose(result, {0, 2, 1, 3}), root->shape()), root->dtype());
}

Value refine_attention(Simplifier& make, Value root) {
  op::Attention attributes = *root->as<op::Attention>();
  const Value q = without_scale(make, root->inputs[0], attributes.scale);
  Value k = without_scale(make, root->inputs[1], attributes.scale);
  Value v = root->inputs[2];
  group_heads(make, k, v);
  Masks masks(make, attributes.causal_offset);
  if (root->inputs.size() > 3) masks.add(root->inputs[3]);
  return masks.attend(q, k, v, attributes);
}

}  // namespace roost
