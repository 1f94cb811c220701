// Operators that carry a state from one call to the next.
#include "core/fail.h"
#include "frontend/functions.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/heads.h"
#include "frontend/onnx/table.h"
#include "frontend/recurrence.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Values linear_attention(Call& call) {
  GraphBuilder& builder = call.builder;
  const std::string rule = call.text("update_rule", "gated_delta");
  const bool decays = rule == "gated" || rule == "gated_delta";
  const bool corrects = rule == "delta" || rule == "gated_delta";
  if (!decays && !corrects && rule != "linear")
    fail<FormatError>("expected the update_rule 'linear', 'gated', 'delta' or 'gated_delta', found '{}'",
                      rule);
  call.ignore({"chunk_size"});
  const int64_t key_heads = positive_integer(call, "kv_num_heads");
  const int64_t query_heads = positive_integer(call, "q_num_heads");
  const bool shares_keys = call.integer("v_num_heads", 0) != 0;
  const int64_t groups = shares_keys ? positive_integer(call, "v_num_heads") : key_heads;
  if (shares_keys && (query_heads != key_heads || groups % key_heads != 0)) {
    fail<FormatError>(
        "expected as many query heads as key heads, and a multiple for the values, found {}, {} and {}",
        query_heads, key_heads, groups);
  }
  // Neighbouring heads of the values share a query and a key.
  const auto repeated = [&](const Term& x) {
    const Value copies = builder.broadcast(
        unsqueeze(builder, x, 3), {x->size(0), x->size(1), x->size(2), groups / key_heads, x->size(3)});
    return x.with(merge_axes(builder, copies, 2, 4));
  };
  const Term q = repeated(split_heads(expect_floats(call.tensor(0), "the query"), "the query", query_heads));
  const Term k = repeated(split_heads(call.tensor(1), "the key", key_heads));
  const Term v = split_heads(call.tensor(2), "the value", groups);
  const Size batch = q->size(0);
  const Size length = q->size(1);
  const Shape memory{batch, groups, q->size(3), v->size(3)};
  const DType wide = arithmetic_type(q->dtype());

  // Each is [T, B, G, rows, columns], to meet a state of [B, G, key features, value features].
  const auto by_step = [&](Value x, const Size& count, const Size& rows, const Size& columns) {
    return builder.swap_axes(builder.reshape(builder.cast(x, wide), {batch, length, count, rows, columns}), 0,
                             1);
  };
  Recurrence recurrence{{call.has(3) ? Value(expect_shape(call.tensor(3), "past_state", memory).to(wide))
                                     : builder.full(memory, 0.0, wide)},
                        {by_step(q, groups, floor_div(q->size(2), groups), q->size(3)),
                         by_step(k, groups, q->size(3), 1), by_step(v, groups, 1, v->size(3))}};
  if (decays) {
    const Term decay = split_heads(call.tensor(4), "decay", groups);
    recurrence.sequences.push_back(by_step(decay.widened().map(MapOp::Exp), groups, decay->size(3), 1));
  }
  if (corrects)
    recurrence.sequences.push_back(
        by_step(call.tensor(5), expect_rank(call.tensor(5), "beta", 3)->size(2), 1, 1));

  const std::vector<Value> results =
      recur(builder, recurrence, [&](GraphBuilder& inner, const Recurrence& now) {
        Term state(inner, now.states[0]);
        const Term key(inner, now.sequences[1]);
        Term value(inner, now.sequences[2]);
        if (decays) state = state * state.with(now.sequences[3]);
        if (corrects)
          value = (value - state.with(inner.reduce(ReduceOp::Sum, state * key, {2}))) *
                  state.with(now.sequences.back());
        state = state + key * value;
        Values made{state, inner.matmul(now.sequences[0], state)};
        if (call.wants(2)) made.push_back(state);
        return made;
      });
  const Term read =
      q.with(merge_axes(builder, builder.swap_axes(results[1], 0, 1), 2, 5)) * scale_of(call, q);
  const DType kept = call.has(3) ? call.tensor(3)->dtype() : q->dtype();
  return {read.to(q->dtype()), builder.cast(results[0], kept),
          call.wants(2) ? builder.cast(builder.swap_axes(results[2], 0, 1), kept) : nullptr};
}

Values causal_convolution(Call& call) {
  GraphBuilder& builder = call.builder;
  const Term x = expect_rank(expect_floats(call.tensor(0), "the input"), "the input", 3);
  const Size& length = x->size(2);
  const int64_t taps = call.fixed(expect_rank(call.tensor(1), "the weight", 3)->size(2));
  const Term weight = expect_shape(call.tensor(1), "the weight", {x->size(1), 1, taps}).widened();
  const int64_t dilation = call.has("dilation") ? positive_integer(call, "dilation") : 1;
  const Shape carried{x->size(0), x->size(1), (taps - 1) * dilation};
  const Value past = call.has(3) ? Value(expect_shape(call.tensor(3), "past_state", carried))
                                 : builder.full(carried, 0.0, x->dtype());
  const Value all = builder.concat({past, x}, 2);

  const auto by_channel = [&](Value vector) {
    return x.with(builder.reshape(vector, {x->size(1), 1})).widened();
  };
  Term sum =
      call.has(2) ? by_channel(expect_shape(call.tensor(2), "the bias", {x->size(1)})) : weight.like(-0.0);
  for (int64_t tap = 0; tap < taps; ++tap)
    sum = sum + x.with(builder.slice(all, 2, tap * dilation, length)).widened() *
                    by_channel(builder.slice(weight, 2, tap, 1));
  const std::string activation = call.text("activation", "none");
  if (activation != "none" && activation != "silu" && activation != "swish")
    fail<FormatError>("expected the activation 'none', 'silu' or 'swish', found '{}'", activation);
  return {(activation == "none" ? sum : silu(sum)).to(x->dtype()), builder.slice(all, 2, length, carried[2])};
}

constexpr Lowering table[] = {
    {"CausalConvWithState", causal_convolution},
    {"LinearAttention", linear_attention},
};

}  // namespace

std::span<const Lowering> state_space_lowerings() { return table; }

}  // namespace roost::onnx
