#include "frontend/onnx/heads.h"

#include <cmath>
#include <limits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/expect.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

constexpr double minus_infinity = -std::numeric_limits<double>::infinity();

/// All of the masks as one, or null if there is none.
Value one_mask(const Term& q, const std::vector<Value>& masks) {
  std::optional<Term> keep;
  std::optional<Term> addend;
  for (const Value mask : masks) {
    const Term part = q.with(mask);
    if (part->dtype() == DType::Bool) {
      keep = keep ? *keep & part : part;
    } else {
      addend = addend ? *addend + part.to((*addend)->dtype())
                      : part.to(is_float(part->dtype()) ? part->dtype() : q->dtype());
    }
  }
  if (!addend) return keep ? Value(*keep) : nullptr;
  return keep ? where(*keep, *addend, addend->like(minus_infinity)) : *addend;
}

/// [B, H, M, K] times [B, G, K, N], in which each group serves H / G heads.
Term grouped_product(const Term& a, const Term& b) {
  GraphBuilder& builder = a.builder();
  if (a->size(1) == b->size(1)) return a.with(builder.matmul(a, b));
  const Value by_group = split_axis(builder, a, 1, {b->size(1), floor_div(a->size(1), b->size(1))});
  return a.with(merge_axes(builder, builder.matmul(by_group, unsqueeze(builder, b, 2)), 1, 3));
}

}  // namespace

Term split_heads(const Term& x, std::string_view name, int64_t heads) {
  GraphBuilder& builder = x.builder();
  const Size width = expect_rank(x, name, 3)->size(2);
  builder.require({mod(width, heads), Requirement::Test::Zero,
                   fmt::format("{} heads to divide the {} features of {}", heads, to_string(width), name)});
  return x.with(split_axis(builder, x, 2, {heads, floor_div(width, heads)}));
}

Term join_heads(const Term& x) { return x.with(merge_axes(x.builder(), x, 2, 4)); }

Term swap_heads(const Term& x, std::string_view name) {
  return x.with(x.builder().swap_axes(expect_rank(x, name, 4), 1, 2));
}

Term after_past(Value past, const Term& x) {
  if (past == nullptr) return x;
  const Value earlier = expect_rank(x.with(past), "the past", 4);
  return swap_heads(x.with(x.builder().concat({earlier, swap_heads(x)}, 2)));
}

double scale_of(Call& call, const Term& q) {
  const double scale = call.real("scale", 0);
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<double>(call.fixed(q->size(-1))));
}

Term attend(const Term& q, const Term& k, const Term& v, const Attending& how) {
  const Term keys = expect_shape(k, "the keys", {q->size(0), k->size(1), k->size(2), q->size(3)});
  const Term values = expect_shape(v, "the values", {q->size(0), k->size(1), k->size(2), v->size(3)});
  const bool is_plain = how.cap <= 0 && how.sinks == nullptr && how.scale > 0 && v->dtype() == q->dtype() &&
                        (q->size(2) == k->size(2) || exact_div(q->size(2), k->size(2)));
  if (!is_plain) return mix(attention_steps(q, keys, how).weights, values);
  return q.with(
      q.builder().attention(q, keys, values, one_mask(q, how.masks), {how.scale, how.causal_offset}));
}

AttentionSteps attention_steps(const Term& q, const Term& k, const Attending& how) {
  GraphBuilder& builder = q.builder();
  const Term columns = k.with(builder.transpose(k, {0, 2, 3, 1}));
  const Term scaled =
      grouped_product(swap_heads(expect_floats(q, "the queries")).widened(), columns.widened()) * how.scale;
  const Term capped = how.cap > 0 ? (scaled / how.cap).map(MapOp::Tanh) * how.cap : scaled;
  const Shape& shape = scaled->shape();

  std::vector<Value> masks = how.masks;
  if (how.causal_offset) {
    const Term last_visible = q.with(builder.add(op::Iota{shape, *how.causal_offset, {0, 0, 1, 0}}));
    masks.push_back(q.with(builder.iota(shape, 3)) <= last_visible);
  }
  Term masked = capped;
  if (const Value mask = one_mask(q, masks)) {
    const Term stretched = q.with(builder.broadcast(mask, shape));
    masked = mask->dtype() == DType::Bool ? where(stretched, capped, capped.like(minus_infinity))
                                          : capped + stretched.to(capped->dtype());
  }
  if (how.sinks != nullptr) {
    const Value sinks = builder.reshape(builder.cast(how.sinks, masked->dtype()), {shape[1], 1, 1});
    const Value rows =
        builder.concat({masked, builder.broadcast(sinks, {shape[0], shape[1], shape[2], 1})}, 3);
    return {scaled, capped, masked, q.with(builder.slice(builder.softmax(rows, 3), 3, 0, shape[3]))};
  }
  const Term weights = q.with(builder.softmax(masked, 3));
  if (masks.empty()) return {scaled, capped, masked, weights};
  const Term is_hidden = q.with(builder.reduce(ReduceOp::Min, masked == minus_infinity, {3}));
  return {scaled, capped, masked, where(is_hidden, weights.like(0), weights)};
}

Term mix(const Term& weights, const Term& v) {
  return swap_heads(grouped_product(weights.to(v->dtype()), swap_heads(v)));
}

Term rotate(const Term& x, const Term& cosines, const Term& sines, bool interleaved) {
  GraphBuilder& builder = x.builder();
  const Size& pairs = cosines->size(-1);
  const Size rest = x->size(3) - pairs * 2;
  builder.require({rest, Requirement::Test::NonNegative, "the rotated features to fit in a head"});
  const int side = interleaved ? 4 : 3;
  const Term paired = x.with(split_axis(builder, builder.slice(x, 3, 0, pairs * 2), 3,
                                        interleaved ? Shape{pairs, 2} : Shape{2, pairs}))
                          .widened();
  const auto factor = [&](const Term& table) {
    const Value rows = builder.broadcast(table.to(paired->dtype()), {x->size(0), x->size(1), pairs});
    return x.with(unsqueeze(builder, unsqueeze(builder, rows, 2), side));
  };
  // (a, b) becomes (a, b) * cosine + (-b, a) * sine.
  const Term signs =
      x.with(builder.reshape(progression(builder, 2, -1, 2), interleaved ? Shape{2} : Shape{2, 1}));
  const Term turned = paired * factor(cosines) +
                      x.with(flip(builder, paired, side)) * signs.to(paired->dtype()) * factor(sines);
  const Value front = merge_axes(builder, turned.to(x->dtype()), 3, 5);
  return x.with(rest == 0 ? front : builder.concat({front, builder.slice(x, 3, pairs * 2, rest)}, 3));
}

Term rotate_at(const Term& x, const Term& cosines, const Term& sines, Value positions, const Size& pairs,
               bool interleaved) {
  GraphBuilder& builder = x.builder();
  const auto rows = [&](const Term& table, std::string_view name) {
    builder.require(
        {expect_rank(table, name, 2)->size(1) - pairs, Requirement::Test::NonNegative,
         fmt::format("{} to have {} columns, found {}", name, to_string(pairs), to_string(table->size(1)))});
    return x.with(builder.gather(builder.slice(table, 1, 0, pairs), {positions}));
  };
  return rotate(x, rows(cosines, "cos_cache"), rows(sines, "sin_cache"), interleaved);
}

}  // namespace roost::onnx
