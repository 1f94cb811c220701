#include "roost/size.h"

#include <gtest/gtest.h>

#include <random>

#include "core/factor.h"
#include "passes/fusion/index_map.h"
#include "roost/error.h"

namespace roost {

void PrintTo(const Size& size, std::ostream* out) { *out << to_string(size); }

namespace {

const Size batch = Size::symbol(0, "batch", {1, 2, 6});
const Size length = Size::symbol(1, "length", {1, 3, 9});

TEST(Size, EqualPolynomialsHaveOneForm) {
  EXPECT_EQ((batch + 1) * (length - 1), length * batch - batch + length - 1);
  EXPECT_EQ(batch - batch, 0);
  EXPECT_EQ(to_string(batch * length * 3 - length + 2), "-length + 3*batch*length + 2");
  EXPECT_THROW(batch.constant(), UnsupportedError);
}

TEST(Size, DividesExactlyWhereItCan) {
  EXPECT_EQ(exact_div(batch * (length + 1) * 768, length + 1), batch * 768);
  EXPECT_EQ(exact_div(batch * 6 + 3, 2), std::nullopt);
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(mod(-7, 2), 1);
}

TEST(Size, RangesSettleComparisons) {
  EXPECT_EQ(min(length, INT64_MAX), length);
  EXPECT_EQ(max(batch * length, length), batch * length);
  EXPECT_TRUE(provably_le(Size::index(0, length) + 1, length));
  EXPECT_TRUE(provably_le(floor_div(length, 2), length));
  EXPECT_FALSE(provably_le(batch, length));
}

TEST(Size, RangesWhoseProductOverflowsProveOnlyWhatHolds) {
  const auto open = [](int id) { return Size::symbol(id, "open", {1, 8, INT32_MAX}); };
  const Shape image{open(0), open(1) + 1, open(2) + 1};
  const Size rows = element_count(image);
  EXPECT_EQ(rows.lower_bound(), 4);
  const Size row = mod(Size::index(0, rows * 2), rows);
  EXPECT_EQ(unflatten(row, image)[0].evaluate(Extents{2, 9, 10}, Extents{115}), 1);
}

TEST(Size, AReshapeAndItsInverseCancel) {
  const Shape flat{batch * length, 768};
  const Shape heads{batch, length, 12, 64};
  const Size offset = flatten(index_variables(flat), flat);
  EXPECT_EQ(flatten(unflatten(offset, heads), heads), offset);

  const Coordinates position = index_variables(heads);
  const Coordinates expected{position[0] * length + position[1], position[2] * 64 + position[3]};
  EXPECT_EQ(unflatten(flatten(position, heads), flat), expected);
}

/// An expression together with its value, worked out with plain integers.
struct Sample {
  Size size;
  int64_t value;
};

class RandomExpressions {
 public:
  explicit RandomExpressions(unsigned seed)
      : random_(seed), symbols{pick(1, 6), pick(1, 9)}, indices{pick(0, symbols[1] - 1), pick(0, 11)} {}

  Sample make(int depth) {
    if (depth == 0) return leaf();
    const Sample a = make(depth - 1);
    const Sample b = make(static_cast<int>(pick(0, depth - 1)));
    const Sample divisor = pick(0, 2) == 0 ? Sample{length, symbols[1]} : constant(pick(1, 12));
    switch (pick(0, 7)) {
      case 0: return {a.size + b.size, a.value + b.value};
      case 1: return {a.size - b.size, a.value - b.value};
      case 2: return {a.size * divisor.size + b.size, a.value * divisor.value + b.value};
      case 3: return {floor_div(a.size, divisor.size), apply(Factor::Kind::FloorDiv, a.value, divisor.value)};
      case 4: return {mod(a.size, divisor.size), apply(Factor::Kind::Mod, a.value, divisor.value)};
      case 5: return {min(a.size, b.size), std::min(a.value, b.value)};
      case 6: return {max(a.size, b.size), std::max(a.value, b.value)};
      default:
        return {floor_div(a.size, divisor.size) * divisor.size + mod(a.size, divisor.size) + b.size,
                a.value + b.value};
    }
  }

 private:
  int64_t pick(int64_t low, int64_t high) { return std::uniform_int_distribution(low, high)(random_); }
  static Sample constant(int64_t value) { return {value, value}; }

  Sample leaf() {
    const std::vector<Sample> leaves{{batch, symbols[0]},
                                     {length, symbols[1]},
                                     {Size::index(0, length), indices[0]},
                                     {Size::index(1, 12), indices[1]},
                                     constant(pick(-5, 12))};
    return leaves[pick(0, 4)];
  }

  std::mt19937 random_;

 public:
  const std::vector<int64_t> symbols;
  const std::vector<int64_t> indices;
};

TEST(Size, SimplificationAndProofsAgreeWithArithmetic) {
  for (unsigned seed = 0; seed < 20'000; ++seed) {
    RandomExpressions random(seed);
    const auto [size, value] = random.make(4);
    ASSERT_EQ(size.evaluate(random.symbols, random.indices), value) << to_string(size) << ", seed " << seed;
    ASSERT_LE(size.lower_bound(), value) << to_string(size);
    ASSERT_GE(size.upper_bound(), value) << to_string(size);
    const Sample other = random.make(2);
    ASSERT_TRUE(value <= other.value || !provably_le(size, other.size))
        << to_string(size) << " <= " << to_string(other.size);
  }
}

}  // namespace
}  // namespace roost
