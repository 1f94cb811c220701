#include "frontend/random.h"

#include <cmath>
#include <numbers>

#include "frontend/indexing.h"
#include "frontend/ordering.h"

namespace roost::frontend {
namespace {

constexpr uint64_t golden_ratio = 0x9e3779b97f4a7c15;

Term word(const Term& beside, uint64_t value) {
  return beside.with(beside.builder().constant(static_cast<int64_t>(value), DType::Int64));
}

Term low_bits(const Term& x, int count) { return x & word(x, (uint64_t{1} << count) - 1); }

/// SplitMix64's finaliser, so that neighbouring seeds and streams have nothing in common.
Term scramble(Term x) {
  const auto folded = [&](int shift) {
    return x.map(MapOp::Xor, low_bits(x.map(MapOp::ShiftRight, shift), 64 - shift));
  };
  x = folded(30) * word(x, 0xbf58476d1ce4e5b9);
  x = folded(27) * word(x, 0x94d049bb133111eb);
  return folded(31);
}

int fraction_bits(DType dtype) {
  switch (dtype) {
    case DType::Float64: return 52;
    case DType::Float16: return 11;
    case DType::BFloat16: return 8;
    default: return 23;
  }
}

}  // namespace

Random::Random(GraphBuilder& builder, int64_t stream, std::optional<int64_t> seed) : builder_(builder) {
  const Term state(builder, builder.add(op::Seed{}));
  const auto part = [&](int index) {
    return state.with(builder.reshape(builder.slice(state, 0, index, 1), {}));
  };
  const Term mixed =
      scramble((seed ? word(state, *seed) : part(0)) + word(state, (stream + 1) * golden_ratio));
  key_ = mixed.map(MapOp::ShiftRight, 32);
  first_counter_ = mixed + part(1).map(MapOp::ShiftLeft, 32);
}

/// Philox2x32-10 of Salmon et al., "Parallel random numbers: as easy as 1, 2, 3". Only `high` is free of bits
/// above its 32, which keeps the whole within the size of one kernel.
Random::Words Random::philox(const Shape& shape) const {
  const Term counter =
      Term(builder_, builder_.add(op::Iota{shape, 0, dense_strides(shape)})) + Term(builder_, first_counter_);
  Term key(builder_, key_);
  Words words{low_bits(counter, 32), counter.map(MapOp::ShiftRight, 32)};
  for (int round = 0; round < 10; ++round) {
    const Term product = words.high * word(key, 0xd256d193);
    words = {low_bits(product.map(MapOp::ShiftRight, 32).map(MapOp::Xor, key).map(MapOp::Xor, words.low), 32),
             product};
    key = key + word(key, golden_ratio >> 32);
  }
  return words;
}

Term Random::bits(const Shape& shape) const {
  const auto [high, low] = philox(shape);
  return high.map(MapOp::ShiftLeft, 31) | low_bits(low, 31);
}

Term Random::uniform(const Shape& shape, DType dtype) const {
  // The bits become the fraction of a number in [1, 2).
  const DType wide = arithmetic_type(dtype);
  const bool is_double = wide == DType::Float64;
  const Term fraction = bits(shape)
                            .map(MapOp::ShiftRight, 63 - fraction_bits(dtype))
                            .map(MapOp::ShiftLeft, fraction_bits(wide) - fraction_bits(dtype));
  const Term pattern = fraction | word(fraction, is_double ? 0x3ff0000000000000 : 0x3f800000);
  return pattern.with(builder_.bitcast(pattern.to(is_double ? DType::Int64 : DType::Int32), wide)) - 1.0;
}

Term Random::open_uniform(const Shape& shape, DType dtype) const {
  const DType wide = arithmetic_type(dtype);
  return uniform(shape, wide) + std::ldexp(1.0, -fraction_bits(wide) - 1);
}

Term Random::normal(const Shape& shape, DType dtype) const {
  const Term pairs = open_uniform({2, element_count(shape)}, dtype);
  const auto half = [&](int index) {
    return pairs.with(builder_.reshape(builder_.slice(pairs, 0, index, 1), shape));
  };
  return (half(0).map(MapOp::Log) * -2.0).map(MapOp::Sqrt) *
         (half(1) * (2 * std::numbers::pi)).map(MapOp::Cos);
}

Term Random::exponential(const Shape& shape, DType dtype) const {
  return -open_uniform(shape, dtype).map(MapOp::Log);
}

Term Random::bernoulli(const Term& probability) const {
  const Term wide = probability.widened();
  return open_uniform(wide->shape(), wide->dtype()) < wide;
}

Value Random::categorical(const Term& weights, const Size& count) const {
  const Term wide = weights.widened();
  const Term sums = wide.with(builder_.scan(ReduceOp::Sum, wide, -1));
  // A parallel sum may creep up over a weight of zero, which must never be drawn.
  const Term edges = wide.with(builder_.scan(ReduceOp::Max, where(wide > 0.0, sums, wide.like(0)), -1));
  Shape shape = wide->shape();
  shape.back() = count;
  const Term total = wide.with(builder_.slice(edges, -1, wide->size(-1) - 1, 1));
  const Term found =
      wide.with(search_sorted(builder_, edges, open_uniform(shape, wide->dtype()) * total, false));
  return found.map(MapOp::Min, wide.with(builder_.size_value(wide->size(-1) - 1)));
}

Dropped dropout(const Random& random, const Term& x, const Term& ratio) {
  const Term wide = x.widened();
  const Term chance = wide.like(1) - ratio.to(wide->dtype());
  const Term kept = random.bernoulli(x.with(x.builder().broadcast(chance, x->shape())));
  const Term scale = where(kept, wide.like(1) / chance, wide.like(0));
  return {(wide * scale).to(x->dtype()), kept};
}

}  // namespace roost::frontend
