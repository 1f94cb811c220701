// ONNX Runtime's attention operators.
#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/heads.h"
#include "frontend/onnx/quantized.h"
#include "frontend/onnx/table.h"
#include "frontend/products.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term part_of(const Term& x, int axis, const Size& start, const Size& length) {
  return x.with(x.builder().slice(x, axis, start, length));
}

/// Position `index` along an axis, which goes.
Term member(const Term& x, int axis, int index) {
  return x.with(drop_axes(x.builder(), part_of(x, axis, index, 1), {axis}));
}

/// [B] as [B, 1, 1, 1].
Term by_sample(const Term& x) {
  return x.with(x.builder().reshape(x, {x->size(0), 1, 1, 1})).to(DType::Int64);
}

/// Where a padding mask keeps a key. It holds each sample's end, perhaps followed by each one's start, or a
/// flag for each key or for each query and key.
Term kept_keys(const Term& mask, const Size& batch, const Size& queries, const Size& keys) {
  GraphBuilder& builder = mask.builder();
  if (mask->rank() == 4) fail<UnsupportedError>("with a mask of rank 4");
  if (expect_rank(mask, "the mask", 1, 3)->rank() > 1) {
    const Shape shape = mask->rank() == 2 ? Shape{batch, keys} : Shape{batch, queries, keys};
    const Value flags = builder.broadcast(mask, shape);
    return mask.with(builder.reshape(flags, {batch, 1, mask->rank() == 2 ? 1 : queries, keys})) > 0;
  }
  const Term key = mask.with(progression(builder, keys));
  if (mask->size(0) == batch * 2)
    return (key < by_sample(part_of(mask, 0, 0, batch))) & (by_sample(part_of(mask, 0, batch, batch)) <= key);
  return key < by_sample(mask->size(0) == batch * 3 + 2 ? part_of(mask, 0, 0, batch)
                                                        : expect_shape(mask, "the mask", {batch}));
}

Attending attending(Call& call, const Term& q, const Term& k, Value padding, Value bias) {
  Attending how{scale_of(call, q)};
  if (call.flag("unidirectional")) how.causal_offset = k->size(1) - q->size(1);
  const double penalty = call.real("mask_filter_value", -10000);
  if (padding != nullptr) {
    const Term kept = kept_keys(q.with(padding), q->size(0), q->size(1), k->size(1));
    how.masks.push_back(where(kept, q.widened().like(0), q.widened().like(penalty)));
  }
  if (bias != nullptr) how.masks.push_back(expect_rank(q.with(bias), "attention_bias", 4));
  return how;
}

/// The result and the present, from queries, keys and values side by side and a past of [2, B, H, S, D].
Values attend_to_self(Call& call, const Term& joined, Value padding, Value past, Value bias) {
  GraphBuilder& builder = call.builder;
  for (const std::string_view mode : {"do_rotary", "past_present_share_buffer"}) {
    if (call.flag(mode)) fail<UnsupportedError>("with {}", mode);
  }
  call.ignore({"rotary_embedding_dim"});
  const int64_t heads = positive_integer(call, "num_heads");
  const int64_t third = call.fixed(joined->size(2)) / 3;
  const std::vector<int64_t> widths = call.integers("qkv_hidden_sizes", {third, third, third});
  if (widths.size() != 3 || Size(widths[0]) + widths[1] + widths[2] != call.fixed(joined->size(2)))
    fail<FormatError>("expected three hidden sizes that add up to {}, found {}", to_string(joined->size(2)),
                      to_string(widths));
  const auto earlier = [&](int index) -> Value {
    return past ? Value(member(expect_rank(joined.with(past), "past", 5), 0, index)) : nullptr;
  };
  const Term q = split_heads(part_of(joined, 2, 0, widths[0]), "Q", heads);
  const Term k = after_past(earlier(0), split_heads(part_of(joined, 2, widths[0], widths[1]), "K", heads));
  const Term v =
      after_past(earlier(1), split_heads(part_of(joined, 2, widths[0] + widths[1], widths[2]), "V", heads));
  const Term result = join_heads(attend(q, k, v, attending(call, q, k, padding, bias)));
  if (!call.wants(1)) return {result};
  return {result,
          builder.concat({unsqueeze(builder, swap_heads(k), 0), unsqueeze(builder, swap_heads(v), 0)}, 0)};
}

Values attention(Call& call) {
  const Term x = expect_rank(call.tensor(0), "the input", 3);
  const Value joined = product_plus(call.builder, x, expect_rank(call.tensor(1), "the weights", 2),
                                    optional_parameter(call, 2));
  return attend_to_self(call, x.with(joined), call.optional_tensor(3), call.optional_tensor(4),
                        call.optional_tensor(5));
}

Values quantized_attention(Call& call) {
  const Term sums =
      integer_product(expect_rank(call.tensor(0), "the input", 3), optional_parameter(call, 6),
                      expect_rank(call.tensor(1), "the weights", 2), optional_parameter(call, 7));
  const Term bias = expect_shape(call.parameter(2), "the bias", {sums->size(2)});
  const Term joined =
      sums.to(DType::Float32) * product_scale(call.parameter(3), call.parameter(4)) + bias.to(DType::Float32);
  return attend_to_self(call, joined.to(bias->dtype()), call.optional_tensor(5), call.optional_tensor(8),
                        nullptr);
}

/// From MultiHeadAttention's forms: all three packed, keys and values packed, or each by itself.
std::array<Term, 3> queries_keys_values(Call& call) {
  const int64_t heads = positive_integer(call, "num_heads");
  const Term query = call.tensor(0);
  if (query->rank() == 5) return {member(query, 3, 0), member(query, 3, 1), member(query, 3, 2)};
  const Term q = split_heads(query, "the query", heads);
  const Term key = call.tensor(1);
  if (key->rank() == 5) return {q, member(key, 3, 0), member(key, 3, 1)};
  if (key->rank() == 4) return {q, swap_heads(key), swap_heads(call.tensor(2), "the value")};
  return {q, split_heads(key, "the key", heads), split_heads(call.tensor(2), "the value", heads)};
}

Values multi_head_attention(Call& call) {
  if (call.has(8) || call.has(9)) fail<UnsupportedError>("with a past that shares the present's buffer");
  std::array<Term, 3> operands = queries_keys_values(call);
  if (call.has(3)) {
    const auto width = [](const Term& x) { return x->size(2) * x->size(3); };
    const Term bias = expect_shape(call.parameter(3), "the bias",
                                   {width(operands[0]) + width(operands[1]) + width(operands[2])});
    // Keys and values that come by head have their biases already.
    const size_t biased = call.has(1) && call.tensor(1)->rank() == 4 ? 1 : 3;
    Size start = 0;
    for (Term& x : std::span(operands).first(biased)) {
      x = x.with(call.builder.reshape(join_heads(x) + part_of(bias, 0, start, width(x)), x->shape()));
      start = start + width(x);
    }
  }
  const Term& q = operands[0];
  const Term k = after_past(call.optional_tensor(6), operands[1]);
  const Term v = after_past(call.optional_tensor(7), operands[2]);
  const Attending how = attending(call, q, k, call.optional_tensor(4), call.optional_tensor(5));
  if (how.causal_offset) {
    // ONNX Runtime's providers disagree about where the diagonal lies otherwise.
    const Size misfit = (q->size(1) - 1) * (operands[1]->size(1) - q->size(1));
    if (misfit.is_constant() && misfit != 0)
      fail<UnsupportedError>("with unidirectional and more or fewer new keys than queries");
    call.builder.require({misfit, Requirement::Test::Zero, "one query, or as many as there are new keys"});
  }
  Values results{join_heads(attend(q, k, v, how)), swap_heads(k), swap_heads(v)};
  if (call.wants(3)) results.push_back(attention_steps(q, k, how).masked.to(q->dtype()));
  return results;
}

/// [B or 1, S]: the input's positions, or those that count on from its one element.
Term positions_from(const Term& ids, const Size& length) {
  const Term positions = ids.to(DType::Int64);
  if (element_count(ids->shape()) != 1) return expect_rank(positions, "position_ids", 2);
  return ids.with(ids.builder().reshape(positions, {})) + ids.with(ids.builder().iota({1, length}, 1));
}

Value rotary_embedding(Call& call) {
  if (call.flag("is_packed_batching")) fail<UnsupportedError>("with is_packed_batching");
  if (call.real("scale", 1) != 1) fail<UnsupportedError>("with a scale");
  const Term given = expect_rank(call.tensor(0), "the input", 3, 4);
  const Term cosines = expect_rank(call.tensor(2), "cos_cache", 2);
  const int64_t rotated = call.integer("rotary_embedding_dim", 0);
  const Size pairs = rotated > 0 ? rotated / 2 : cosines->size(1);
  int64_t heads = call.integer("num_heads", 0);
  if (given->rank() == 3 && (heads <= 0 || rotated <= 0))
    heads = call.fixed(max(floor_div(given->size(2), pairs * 2), 1));
  const Term x = given->rank() == 4 ? swap_heads(given) : split_heads(given, "the input", heads);
  const Term y = rotate_at(x, cosines, call.tensor(3), positions_from(call.tensor(1), x->size(1)), pairs,
                           call.flag("interleaved"));
  return given->rank() == 4 ? swap_heads(y) : join_heads(y);
}

/// `length` positions for each sample: `cached` [B, 1] from the past, then the new ones, then zeros.
Term updated_cache(Value past, const Term& fresh, const Term& cached, const Size& length) {
  GraphBuilder& builder = fresh.builder();
  const Term all = after_past(past, fresh);
  const Term position = fresh.with(builder.iota({1, length}, 1));
  const Term first_new = fresh.with(builder.size_value(all->size(1) - fresh->size(1)));
  const Term is_used = position < cached + fresh.with(builder.size_value(fresh->size(1)));
  const Term source =
      where(position < cached, position, where(is_used, position - cached + first_new, position.like(0)));
  const Term picked = fresh.with(builder.gather(all, {builder.iota({all->size(0), 1}, 0), source}));
  return where(fresh.with(builder.reshape(is_used, {all->size(0), length, 1, 1})), picked, picked.like(0));
}

std::array<Term, 3> grouped_operands(Call& call) {
  const int64_t heads = positive_integer(call, "num_heads");
  const int64_t groups = positive_integer(call, "kv_num_heads");
  if (call.has(1)) {
    return {split_heads(call.tensor(0), "the query", heads), split_heads(call.tensor(1), "the key", groups),
            split_heads(call.tensor(2), "the value", groups)};
  }
  const Term all = split_heads(call.tensor(0), "the query", heads + 2 * groups);
  return {part_of(all, 2, 0, heads), part_of(all, 2, heads, groups), part_of(all, 2, heads + groups, groups)};
}

Values group_query_attention(Call& call) {
  GraphBuilder& builder = call.builder;
  if (call.has(12) || call.has(13) || call.text("k_quant_type", "NONE") != "NONE" ||
      call.text("v_quant_type", "NONE") != "NONE")
    fail<UnsupportedError>("with a quantised cache");
  if (call.has(14) || call.has(15)) fail<UnsupportedError>("with norms of queries and keys");
  if (call.has(16) || call.flag("sliding_window_cache"))
    fail<UnsupportedError>("with query_seqlens or a sliding cache");
  call.ignore({"kv_cache_bit_width", "qk_norm_epsilon"});
  auto [q, k, v] = grouped_operands(call);
  const Size batch = q->size(0);
  const Size queries = q->size(1);
  const Size total = call.size(6);
  const Size length = call.has(3) ? max(total, expect_rank(call.tensor(3), "past_key", 4)->size(2)) : total;

  // A first prompt starts at zero in every sample, and a shorter one is padded at its end.
  const Term is_prompt = q.with(builder.size_value(total - queries)) == 0;
  const Term ends = q.with(builder.reshape(call.tensor(5), {batch, 1})).to(DType::Int64) + 1;
  const Term cached = where(is_prompt, ends.like(0), ends - q.with(builder.size_value(queries)));
  const Term step = q.with(builder.iota({1, queries}, 1));
  const bool interleaved = call.flag("rotary_interleaved");
  if (call.flag("do_rotary")) {
    Term positions = cached + step;
    if (call.has(9)) {
      const Term ids = expect_rank(call.tensor(9), "position_ids", 2).to(DType::Int64);
      positions = where(is_prompt, part_of(part_of(ids, 0, 0, 1), 1, 0, 1) + step, ids);
    }
    const Term cosines = expect_rank(call.tensor(7), "cos_cache", 2);
    q = rotate_at(q, cosines, call.tensor(8), positions, cosines->size(1), interleaved);
    k = rotate_at(k, cosines, call.tensor(8), positions, cosines->size(1), interleaved);
  }
  k = updated_cache(call.optional_tensor(3), k, cached, length);
  v = updated_cache(call.optional_tensor(4), v, cached, length);

  Attending how{.scale = scale_of(call, q), .cap = call.real("softcap", 0)};
  const Term key = q.with(progression(builder, total));
  const Term own = q.with(builder.reshape(cached + step, {batch, 1, queries, 1}));
  how.masks.push_back(key < by_sample(ends));
  if (call.flag("causal", true)) how.masks.push_back(key <= own);
  if (const int64_t window = call.integer("local_window_size", -1); window >= 0)
    how.masks.push_back(own - static_cast<double>(window) < key);
  if (call.has(10)) how.masks.push_back(expect_rank(call.tensor(10), "attention_bias", 4));
  if (call.integer("smooth_softmax", -1) == 1) how.sinks = builder.full({q->size(2)}, 0.0, q->dtype());
  if (call.has(11)) how.sinks = expect_shape(call.parameter(11), "head_sink", {q->size(2)});
  if (call.integer("qk_output", 0) != 0) fail<UnsupportedError>("with qk_output");
  return {join_heads(attend(q, part_of(k, 1, 0, total), part_of(v, 1, 0, total), how)), swap_heads(k),
          swap_heads(v)};
}

constexpr Lowering table[] = {
    {"com.microsoft.Attention", attention},
    {"com.microsoft.GroupQueryAttention", group_query_attention},
    {"com.microsoft.MultiHeadAttention", multi_head_attention},
    {"com.microsoft.QAttention", quantized_attention},
    {"com.microsoft.RotaryEmbedding", rotary_embedding},
};

}  // namespace

std::span<const Lowering> microsoft_attention_lowerings() { return table; }

}  // namespace roost::onnx
