#include <limits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/heads.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// An input of rank 4, or of rank 3 with as many heads as the attribute says.
Term by_head(Call& call, int input, std::string_view name, std::string_view heads) {
  const Term x = expect_rank(call.tensor(input), name, 3, 4);
  call.ignore({heads});
  return x->rank() == 4 ? swap_heads(x) : split_heads(x, name, positive_integer(call, heads));
}

Term like_first_input(Call& call, const Term& y) {
  return call.tensor(0)->rank() == 4 ? swap_heads(y) : join_heads(y);
}

/// From opset 24 on, a mask hides the keys that it is too short for.
Value mask_of(Call& call, const Term& q, const Size& keys) {
  Term mask = expect_rank(call.tensor(3), "attn_mask", 1, 4);
  if (call.opset() < 24 || mask->size(-1) == keys) return mask;
  call.builder.require(
      {keys - mask->size(-1), Requirement::Test::NonNegative, "attn_mask to be no longer than the keys"});
  if (mask->dtype() == DType::Bool)
    return call.builder.pad(mask, -1, 0, max(keys - mask->size(-1), 0), false);
  return call.builder.pad(mask.to(q->dtype()), -1, 0, max(keys - mask->size(-1), 0),
                          -std::numeric_limits<double>::infinity());
}

/// The queries stand after the past, or at the end of what a cache's lengths say is filled.
void hide_by_position(Call& call, const Term& q, const Size& keys, Attending& how) {
  GraphBuilder& builder = call.builder;
  const Size past = call.has(4) ? call.tensor(4)->size(2) : 0;
  const Term key = q.with(progression(builder, keys));
  Term own = q.with(unsqueeze(builder, progression(builder, q->size(1), past), 1));
  const bool has_lengths = call.has(6);
  if (has_lengths) {
    const Term lengths = q.with(builder.reshape(
        expect_shape(call.tensor(6), "nonpad_kv_seqlen", {q->size(0)}), {q->size(0), 1, 1, 1}));
    how.masks.push_back(key < lengths);
    if (!call.has(4)) own = own + (lengths - q.with(builder.size_value(q->size(1))));
  }
  if (call.flag("is_causal") && has_lengths) how.masks.push_back(key <= own);
  if (call.flag("is_causal") && !has_lengths) how.causal_offset = past;
  for (const bool is_left : {true, false}) {
    const int64_t reach = call.integer(is_left ? "left_window_size" : "right_window_size", -1);
    if (reach < -1) fail<FormatError>("expected a window size of -1 or more, found {}", reach);
    if (reach >= 0)
      how.masks.push_back((is_left ? own - key : key - own) <= q.with(builder.size_value(reach)));
  }
}

Values attention(Call& call) {
  const Term q = by_head(call, 0, "Q", "q_num_heads");
  const Term k = after_past(call.optional_tensor(4), by_head(call, 1, "K", "kv_num_heads"));
  const Term v = after_past(call.optional_tensor(5), by_head(call, 2, "V", "kv_num_heads"));
  Attending how{.scale = call.has("scale") ? call.real("scale") : scale_of(call, q),
                .cap = call.real("softcap", 0)};

  if (call.has(3)) how.masks.push_back(mask_of(call, q, k->size(1)));
  hide_by_position(call, q, k->size(1), how);
  // Softmax is never computed in less than Float32.
  const bool in_float64 = call.dtype("softmax_precision", DType::Float32) == DType::Float64;
  const auto operand = [&](const Term& x) { return in_float64 ? x.to(DType::Float64) : x; };
  Values results{like_first_input(call, attend(operand(q), operand(k), operand(v), how)).to(q->dtype()),
                 swap_heads(k), swap_heads(v)};

  const int64_t shown = call.integer("qk_matmul_output_mode", 0);
  if (shown < 0 || shown > 3)
    fail<FormatError>("expected a qk_matmul_output_mode from 0 to 3, found {}", shown);
  if (!call.wants(3)) return results;
  const AttentionSteps steps = attention_steps(operand(q), operand(k), how);
  const Term by_mode[] = {steps.scaled, steps.capped, steps.masked, steps.weights};
  results.push_back(by_mode[shown].to(q->dtype()));
  return results;
}

Value flex_attention(Call& call) {
  const Term q = swap_heads(call.tensor(0), "Q");
  const Term k = swap_heads(call.tensor(1), "K");
  const Term v = swap_heads(call.tensor(2), "V");
  const DType precision = call.dtype("softmax_precision", arithmetic_type(q->dtype()));
  const auto modified = [&](std::string_view graph, const Term& x) {
    if (!call.has(graph)) return x;
    const Items results = call.run(graph, {Item{x}});
    if (results.size() != 1 || results[0].value == nullptr)
      fail<FormatError>("expected {} to give one tensor", graph);
    return expect_shape(x.with(results[0].value), graph, x->shape());
  };
  const Attending how{call.has("scale") ? call.real("scale") : scale_of(call, q)};
  const Term scores = modified("score_mod", attention_steps(q, k, how).scaled.to(precision));
  const Term weights = modified("prob_mod", q.with(call.builder.softmax(scores, 3)));
  return swap_heads(mix(weights, v.to(precision))).to(v->dtype());
}

Value rotary_embedding(Call& call) {
  const Term x = by_head(call, 0, "X", "num_heads");
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const Size pairs = floor_div(rotated == 0 ? x->size(3) : rotated, 2);
  const bool interleaved = call.flag("interleaved");
  if (call.has(3)) {
    const Value positions = expect_rank(call.tensor(3), "position_ids", 2);
    return like_first_input(call,
                            rotate_at(x, call.tensor(1), call.tensor(2), positions, pairs, interleaved));
  }
  const auto table = [&](int input, std::string_view name) {
    const Term rows = expect_rank(call.tensor(input), name, 3);
    return expect_shape(rows, name, {rows->size(0), rows->size(1), pairs});
  };
  return like_first_input(call, rotate(x, table(1, "cos_cache"), table(2, "sin_cache"), interleaved));
}

constexpr Lowering table[] = {
    {"Attention", attention},
    {"RotaryEmbedding", rotary_embedding},
    {"ai.onnx.preview.FlexAttention", flex_attention},
};

}  // namespace

std::span<const Lowering> attention_lowerings() { return table; }

}  // namespace roost::onnx
