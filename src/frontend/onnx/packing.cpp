// Small codes laid end to end in words, least significant bit first.
#include <bit>
#include <climits>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/block_formats.h"
#include "frontend/onnx/expect.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// Each group of codes is stored as one number, whose digits they are.
struct Coding {
  int64_t radix;
  /// What each digit is worth.
  Term places;
  /// The bits that a group takes.
  int64_t width;

  const Size& group() const { return places->size(0); }
};

Coding coding_of(Call& call) {
  const bool is_binary = call.has("bits");
  if (is_binary && (call.has("radix") || call.has("group_size")))
    fail<FormatError>("expected bits or else radix and group_size, found both");
  const int64_t base = positive_integer(call, is_binary ? "bits" : "radix");
  if (is_binary && base > 8) fail<FormatError>("expected bits to be from 1 to 8, found {}", base);
  const int64_t radix = is_binary ? int64_t{1} << base : base;
  if (radix < 2 || radix > 256) fail<FormatError>("expected radix to be from 2 to 256, found {}", radix);
  const int64_t group = is_binary ? 1 : positive_integer(call, "group_size");
  std::vector<Scalar> places;
  int64_t states = 1;
  for (; std::ssize(places) < group; states *= radix) {
    if (states > INT64_MAX / radix)
      fail<FormatError>("expected a group to fit in 63 bits, found {} digits of radix {}", group, radix);
    places.emplace_back(states);
  }
  return {radix,
          {call.builder, call.builder.literal(Tensor::of(DType::Int64, {group}, places))},
          static_cast<int64_t>(std::bit_width(static_cast<uint64_t>(states - 1)))};
}

int64_t word_bits(DType dtype) {
  if (dtype != DType::UInt8 && dtype != DType::UInt32)
    fail<FormatError>("expected words of uint8 or uint32, found {}", to_string(dtype));
  return dtype == DType::UInt8 ? 8 : 32;
}

/// The last axis as `count` groups, which zeros fill up.
Term in_groups(const Term& x, const Size& count, const Size& group) {
  GraphBuilder& builder = x.builder();
  const Value padded = builder.pad(x, x->rank() - 1, 0, group, int64_t{0});
  return x.with(
      split_axis(builder, builder.slice(padded, -1, 0, count * group), x->rank() - 1, {count, group}));
}

Term sum_of_groups(const Term& x) {
  const int last = x->rank() - 1;
  return x.with(drop_axes(x.builder(), x.builder().reduce(ReduceOp::Sum, x, {last}), {last}));
}

/// Puts the parts that `cut` makes of each element in its place along the last axis.
Term spread(const Term& x, const auto& cut) {
  GraphBuilder& builder = x.builder();
  const Term parts = cut(x.with(unsqueeze(builder, x, -1)));
  return x.with(merge_axes(builder, parts, x->rank() - 1, x->rank() + 1));
}

/// Reads the bits of the last axis, whose elements have `from` each, as `count` numbers of `to` bits.
Term recut(const Term& x, int64_t from, int64_t to, const Size& count) {
  const auto shifts = [&](int64_t width) { return x.with(progression(x.builder(), width)); };
  const Term bits =
      spread(x, [&](const Term& word) { return word.map(MapOp::ShiftRight, shifts(from)) & x.like(1); });
  return sum_of_groups(in_groups(bits, count, to).map(MapOp::ShiftLeft, shifts(to)));
}

/// Applies `change` to the rows along the node's axis, as Int64.
Value by_rows(Call& call, DType result, const auto& change) {
  const Term x = expect_rank(call.tensor(0), "X", 1, INT_MAX);
  const int axis = call.axis("axis", x->rank(), -1);
  const Term changed = change(x.with(move_axis(call.builder, x, axis, -1)).to(DType::Int64));
  return move_axis(call.builder, changed.to(result), -1, axis);
}

Value pack(Call& call) {
  const Coding coding = coding_of(call);
  const DType words = call.dtype("output_type", DType::UInt8);
  if (call.tensor(0)->dtype() != DType::UInt8)
    fail<FormatError>("expected codes of uint8, found {}", to_string(call.tensor(0)->dtype()));
  return by_rows(call, words, [&](const Term& codes) {
    const Size groups = ceil_div(codes->size(-1), coding.group());
    return recut(sum_of_groups(in_groups(codes, groups, coding.group()) * coding.places), coding.width,
                 word_bits(words), ceil_div(groups * coding.width, word_bits(words)));
  });
}

Value unpack(Call& call) {
  const Coding coding = coding_of(call);
  const int64_t bits = word_bits(call.tensor(0)->dtype());
  const Size count = call.size(1);
  return by_rows(call, DType::UInt8, [&](const Term& words) {
    const Size groups = ceil_div(count, coding.group());
    const Size needed = ceil_div(groups * coding.width, bits);
    call.builder.require({words->size(-1) - needed, Requirement::Test::Zero,
                          fmt::format("{} words for {} codes, found {}", to_string(needed), to_string(count),
                                      to_string(words->size(-1)))});
    const Term codes = spread(recut(words, bits, coding.width, groups), [&](const Term& number) {
      return (number / coding.places).map(MapOp::Rem, static_cast<double>(coding.radix));
    });
    return codes.with(call.builder.slice(codes, -1, 0, count));
  });
}

constexpr Lowering table[] = {
    {"DequantizePacked", dequantize_blocks},
    {"Pack", pack},
    {"Unpack", unpack},
};

}  // namespace

std::span<const Lowering> packing_lowerings() { return table; }

}  // namespace roost::onnx
