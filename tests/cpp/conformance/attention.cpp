#include <cmath>
#include <limits>

#include "conformance/conformance.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;
constexpr double infinity = std::numeric_limits<double>::infinity();
const std::vector<DType> fused_dtypes = {DType::Float16, DType::BFloat16, f32};

/// The weights may be rounded to `dtype` before they meet the values.
Tolerance for_attention(DType dtype) { return {for_sums(dtype).relative + 2 * epsilon(dtype)}; }

TEST_P(Conformance, AttentionHeadSizes) {
  for (const DType dtype : float_dtypes) {
    for (const int64_t size : {8, 20, 32, 64, 80, 128}) {
      const Shape shape = {1, 19, 2, size};
      const op::Attention attributes{2 / std::sqrt(size)};
      expect("plain",
             b.attention(input(dtype, shape), input(dtype, shape), input(dtype, shape), nullptr, attributes),
             for_attention(dtype));
    }
    expect("values of another size",
           b.attention(input(dtype, {2, 5, 2, 16}), input(dtype, {2, 9, 2, 16}), input(dtype, {2, 9, 2, 40}),
                       nullptr, {-0.5}),
           for_attention(dtype));
  }
  check();
}

TEST_P(Conformance, AttentionLengthsAndCausality) {
  const Size queries = b.symbol("queries", {1, 64, 300});
  const Size keys = b.symbol("keys", {1, 64, 600});
  for (const DType dtype : {DType::Float16, f32}) {
    const Value q = input(dtype, {1, queries, 1, 16});
    const Value k = input(dtype, {1, keys, 1, 16});
    const Value v = input(dtype, {1, keys, 1, 16});
    expect("plain", b.attention(q, k, v, nullptr, {1}), for_attention(dtype));
    expect("aligned at the end", b.attention(q, k, v, nullptr, {1, keys - queries}), for_attention(dtype));
  }
  check({{1, 1}, {1, 300}, {7, 600}, {64, 64}, {65, 33}, {210, 270}, {300, 2}});
}

TEST_P(Conformance, AttentionMasks) {
  for (const DType dtype : fused_dtypes) {
    const Value q = input(dtype, {2, 27, 2, 32});
    const Value k = input(dtype, {2, 35, 2, 32});
    const Value v = input(dtype, {2, 35, 2, 32});
    const auto attend = [&](const char* label, Value mask, const op::Attention& attributes) {
      expect(label, b.attention(q, k, v, mask, attributes), for_attention(dtype));
    };
    for (const Shape& shape : std::vector<Shape>{{2, 2, 27, 35}, {2, 1, 1, 35}, {27, 1}}) {
      attend("bool", input(DType::Bool, shape, {0, 1}), {0.3});
      attend("additive", input(dtype, shape, {-3, 3}), {0.3});
    }
    attend("transposed", b.swap_axes(input(DType::Bool, {35, 27}, {0, 1}), 0, 1), {0.3});
    attend("float32 and causal", input(f32, {27, 35}, {-3, 3}), {0.3, 0});
    attend("bool and causal", input(DType::Bool, {35}, {0, 1}), {0.3, 3});
  }
  check();
}

TEST_P(Conformance, AttentionOverPaddedBlocksOfKeys) {
  for (const DType dtype : fused_dtypes) {
    const Value q = input(dtype, {1, 3, 1, 64});
    const Value k = input(dtype, {1, 300, 1, 64});
    const Value position = b.iota({300}, 0);
    const Value limit = given(DType::Int64, {int64_t{280}});
    for (const Value mask : {b.map(MapOp::Le, {limit, position}), b.map(MapOp::Lt, {position, limit})}) {
      expect("padded", b.attention(q, k, k, mask, {0.125}), for_attention(dtype));
    }
  }
  check();
}

TEST_P(Conformance, AttentionWithGroupedAndStridedHeads) {
  for (const DType dtype : fused_dtypes) {
    for (const int64_t groups : {1, 2}) {
      const Shape shared = {2, 21, groups, 32};
      expect("grouped",
             b.attention(input(dtype, {2, 21, 6, 32}), input(dtype, shared), input(dtype, shared), nullptr,
                         {0.2, 0}),
             for_attention(dtype));
    }
    const Value joined = input(dtype, {2, 30, 6, 16});
    expect("joined",
           b.attention(b.slice(joined, 2, 0, 2), b.slice(joined, 2, 2, 2), b.slice(joined, 2, 4, 2), nullptr,
                       {0.25}),
           for_attention(dtype));
    const Value by_head = b.swap_axes(input(dtype, {2, 3, 17, 24}), 1, 2);
    const Value by_feature = b.transpose(input(dtype, {2, 3, 24, 17}), {0, 3, 1, 2});
    expect("heads first", b.attention(by_head, by_feature, by_head, nullptr, {0.2}), for_attention(dtype));
    expect("features first", b.attention(by_feature, by_head, by_feature, nullptr, {0.2}),
           for_attention(dtype));
  }
  check();
}

TEST_P(Conformance, AttentionRowsThatSeeNothing) {
  for (const DType dtype : fused_dtypes) {
    const Shape shape = {1, 2, 1, 8};
    const Value q = input(dtype, shape);
    const Value k = input(dtype, shape);
    const Value v = input(dtype, shape);
    const Value keep = given(DType::Bool, {false, false, true, true}, Extents{2, 2});
    const Value addends = given(dtype, {-infinity, -infinity, 0.0, -infinity}, Extents{2, 2});
    for (const bool zeros : {true, false}) {
      expect("bool", b.attention(q, k, v, keep, {1, std::nullopt, zeros}), for_attention(dtype));
      expect("additive", b.attention(q, k, v, addends, {1, std::nullopt, zeros}), for_attention(dtype));
      expect("causal", b.attention(q, k, v, nullptr, {1, -1, zeros}), for_attention(dtype));
    }
    expect("averaged",
           b.attention(q, k, v, keep, {.scale = 1, .causal_offset = 0, .average_masked_rows = true}),
           for_attention(dtype));
    // A finite mask, however low, hides nothing from a row that it covers evenly.
    const double lowest = std::numeric_limits<float>::lowest();
    const Value finite = given(f32, {lowest, lowest, 0.0, lowest}, Extents{2, 2});
    expect("finite", b.attention(q, k, v, finite, {1}), for_attention(dtype));
  }
  check();
}

TEST_P(Conformance, AttentionPropagatesNan) {
  constexpr int64_t length = 20;
  std::vector<Scalar> addends(length, 0.0);
  addends[13] = std::numeric_limits<double>::quiet_NaN();
  for (const DType dtype : fused_dtypes) {
    const Value x = input(dtype, {1, length, 1, 16});
    const Value spoiled = b.map(MapOp::Add, {x, given(dtype, addends, Extents{length, 1, 1})});
    const Value hides_it = b.map(MapOp::Ne, b.iota({length}, 0), int64_t{13});
    expect("query", b.attention(spoiled, x, x, nullptr, {0.25}), for_attention(dtype));
    expect("key", b.attention(x, spoiled, x, nullptr, {0.25, 0}), for_attention(dtype));
    expect("hidden key", b.attention(x, spoiled, x, hides_it, {0.25}), for_attention(dtype));
    expect("value", b.attention(x, x, spoiled, nullptr, {0.25}), for_attention(dtype));
  }
  check();
}

}  // namespace
}  // namespace roost::testing
