#include "frontend/onnx/block_formats.h"

#include <algorithm>
#include <functional>

#include "core/fail.h"
#include "core/text.h"
#include "frontend/indexing.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/expect.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Term bits_of(const Term& x, double first, int count) {
  return x.map(MapOp::ShiftRight, first) & x.like((1 << count) - 1);
}

Term above(const Term& low, int low_bits, const Term& high) {
  return low | high.map(MapOp::ShiftLeft, low_bits);
}
Term reinterpreted(const Term& x, DType dtype) { return x.with(x.builder().bitcast(x, dtype)); }
Term joined(const Term& a, const Term& b) { return a.with(a.builder().concat({a, b}, 1)); }

/// The fields of every block. Each is [blocks, count], in Int32 or Float32.
class Blocks {
 public:
  explicit Blocks(const Term& bytes) : bytes_(bytes) {}

  Term bytes(int64_t at, int64_t count) const {
    return bytes_.with(bytes_.builder().slice(bytes_, 1, at, count)).to(DType::Int32);
  }
  Term signed_bytes(int64_t at, int64_t count) const { return bytes(at, count).map(MapOp::Xor, 128) - 128; }
  Term half(int64_t at) const {
    return reinterpreted(word(at).to(DType::UInt16), DType::Float16).to(DType::Float32);
  }
  Term single(int64_t at) const { return reinterpreted(above(word(at), 16, word(at + 2)), DType::Float32); }

  /// `count` codes of `bits` each. A run of bytes holds that many codes in its lowest bits, and the next
  /// ones in the bits above them.
  Term codes(int64_t at, int64_t count, int bits, int64_t run) const {
    return digits(at, count * bits / 8, run, 8 / bits, [&](const Term& byte, const Term& plane) {
      return byte.map(MapOp::ShiftRight, plane * bits) & byte.like((1 << bits) - 1);
    });
  }

  /// One run of bytes, each a fraction of 256 whose first `planes` digits in base 3 are codes.
  Term trits(int64_t at, int64_t run, int64_t planes) const {
    return digits(at, run, run, planes, [](const Term& byte, const Term& plane) {
      return bits_of(bits_of(byte * byte.like(3).map(MapOp::Pow, plane), 0, 8) * 3, 8, 2);
    });
  }

 private:
  Term word(int64_t at) const { return above(bytes(at, 1), 8, bytes(at + 1, 1)); }

  Term digits(int64_t at, int64_t count, int64_t run, int64_t planes,
              const std::function<Term(const Term&, const Term&)>& digit) const {
    GraphBuilder& builder = bytes_.builder();
    const Term runs = bytes_.with(split_axis(builder, bytes(at, count), 1, {count / run, 1, run}));
    return runs.with(
        merge_axes(builder, digit(runs, runs.with(builder.iota({planes, 1}, 0)).to(DType::Int32)), 1, 4));
  }

  Term bytes_;
};

Term real(const Term& x) { return x.to(DType::Float32); }

/// Each of `factors` once for every element of its share of a block.
Term shared(const Term& factors, int64_t elements) {
  GraphBuilder& builder = factors.builder();
  const Shape shape{factors->size(0), factors->size(1), floor_div(elements, factors->size(1))};
  return factors.with(merge_axes(builder, builder.broadcast(unsqueeze(builder, factors, 2), shape), 1, 3));
}

Term five_bit_codes(const Blocks& b, int64_t at) {
  return above(b.codes(at + 4, 32, 4, 16), 4, b.codes(at, 32, 1, 1));
}

Term q4_0(const Blocks& b) { return b.half(0) * real(b.codes(2, 32, 4, 16) - 8); }
Term q4_1(const Blocks& b) { return b.half(0) * real(b.codes(4, 32, 4, 16)) + b.half(2); }
Term q5_0(const Blocks& b) { return b.half(0) * real(five_bit_codes(b, 2) - 16); }
Term q5_1(const Blocks& b) { return b.half(0) * real(five_bit_codes(b, 4)) + b.half(2); }
Term q8_0(const Blocks& b) { return b.half(0) * real(b.signed_bytes(2, 32)); }
Term q8_1(const Blocks& b) { return b.half(0) * real(b.signed_bytes(4, 32)); }
Term q8_k(const Blocks& b) { return b.single(0) * real(b.signed_bytes(4, 256)); }
Term q1_0(const Blocks& b) { return b.half(0) * real(b.codes(2, 128, 1, 1) * 2 - 1); }
Term q2_0(const Blocks& b) { return b.half(0) * real(b.codes(2, 64, 2, 1) - 1); }
Term tq2_0(const Blocks& b) { return b.half(64) * real(b.codes(0, 256, 2, 32) - 1); }

Term tq1_0(const Blocks& b) {
  return b.half(52) * real(joined(joined(b.trits(0, 32, 5), b.trits(32, 16, 5)), b.trits(48, 4, 4)) - 1);
}

/// The K formats have 256 elements, and small integer factors for each part of them.
Term part_factors(const Term& unit, const Term& steps) { return shared(unit * real(steps), 256); }

Term q2_k(const Blocks& b) {
  return part_factors(b.half(80), bits_of(b.bytes(0, 16), 0, 4)) * real(b.codes(16, 256, 2, 32)) -
         part_factors(b.half(82), bits_of(b.bytes(0, 16), 4, 4));
}

Term q3_k(const Blocks& b) {
  return part_factors(b.half(108), above(b.codes(96, 16, 4, 8), 4, b.codes(104, 16, 2, 4)) - 32) *
         real(above(b.codes(32, 256, 2, 32), 2, b.codes(0, 256, 1, 32)) - 4);
}

/// Eight scales and eight minima of six bits lie in twelve bytes. The last four of each have their low bits
/// in the last four bytes, and their high bits on top of the first four.
Term with_scales_and_minima(const Blocks& b, const Term& codes) {
  const auto factors = [&](int64_t which) {
    const Term first = b.bytes(4 + 4 * which, 4);
    const Term last =
        above(bits_of(b.bytes(12, 4), static_cast<double>(4 * which), 4), 4, bits_of(first, 6, 2));
    return part_factors(b.half(2 * which), joined(bits_of(first, 0, 6), last));
  };
  return factors(0) * real(codes) - factors(1);
}

Term q4_k(const Blocks& b) { return with_scales_and_minima(b, b.codes(16, 256, 4, 32)); }

Term q5_k(const Blocks& b) {
  return with_scales_and_minima(b, above(b.codes(48, 256, 4, 32), 4, b.codes(16, 256, 1, 32)));
}

Term q6_k(const Blocks& b) {
  return part_factors(b.half(208), b.signed_bytes(192, 16)) *
         real(above(b.codes(0, 256, 4, 64), 4, b.codes(128, 256, 2, 32)) - 32);
}

/// Twice a float4's value, which the two formats' scales make up for.
Term doubled_floats(const Term& codes) {
  return convert_to(reinterpreted(codes.to(DType::UInt8), DType::Float4E2M1), DType::Float32) * 2;
}

Term mxfp4(const Blocks& b) {
  // The bits of 2 ** (exponent - 128).
  const Term exponent = b.bytes(0, 1);
  const Term scale =
      where(exponent < 2, (exponent + 1).map(MapOp::ShiftLeft, 21), (exponent - 1).map(MapOp::ShiftLeft, 23));
  return reinterpreted(scale, DType::Float32) * doubled_floats(b.codes(1, 32, 4, 16));
}

Term nvfp4(const Blocks& b) {
  // A float8 without its sign, whose NaN counts as zero.
  const Term scale = b.bytes(0, 4);
  const Term exponent = bits_of(scale, 3, 4);
  const Term fraction = bits_of(scale, 0, 3);
  const Term steps = where(exponent == 0.0, fraction * 2, (fraction + 8).map(MapOp::ShiftLeft, exponent));
  return shared(real(where(scale == 127.0, scale.like(0), steps)) * 0x1p-11, 64) *
         doubled_floats(b.codes(4, 64, 4, 8));
}

struct BlockFormat {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  Term (*decode)(const Blocks&);
};

constexpr BlockFormat formats[] = {
    {"gguf:mxfp4", 32, 17, mxfp4}, {"gguf:nvfp4", 64, 36, nvfp4},  {"gguf:q1_0", 128, 18, q1_0},
    {"gguf:q2_0", 64, 18, q2_0},   {"gguf:q2_k", 256, 84, q2_k},   {"gguf:q3_k", 256, 110, q3_k},
    {"gguf:q4_0", 32, 18, q4_0},   {"gguf:q4_1", 32, 20, q4_1},    {"gguf:q4_k", 256, 144, q4_k},
    {"gguf:q5_0", 32, 22, q5_0},   {"gguf:q5_1", 32, 24, q5_1},    {"gguf:q5_k", 256, 176, q5_k},
    {"gguf:q6_k", 256, 210, q6_k}, {"gguf:q8_0", 32, 34, q8_0},    {"gguf:q8_1", 32, 36, q8_1},
    {"gguf:q8_k", 256, 292, q8_k}, {"gguf:tq1_0", 256, 54, tq1_0}, {"gguf:tq2_0", 256, 66, tq2_0},
};

}  // namespace

Value dequantize_blocks(Call& call) {
  GraphBuilder& builder = call.builder;
  const std::string name = call.text("format");
  const auto* format = std::ranges::find(formats, name, &BlockFormat::name);
  if (format == std::end(formats))
    fail<UnsupportedError>("the format '{}' is not supported; these are: {}", name,
                           join(formats, ", ", &BlockFormat::name));
  const std::vector<int64_t> extents = call.integers("shape");
  if (extents.empty() || std::ranges::min(extents) < 0 || extents.back() % format->elements != 0)
    fail<FormatError>("expected a shape that ends in a multiple of {}, found {}", format->elements,
                      to_string(extents));
  const Term x = call.tensor(0);
  if (x->dtype() != DType::UInt8)
    fail<FormatError>("expected x to be uint8, found {}", to_string(x->dtype()));
  const Shape shape(extents.begin(), extents.end());
  const Size count = floor_div(element_count(shape), format->elements);
  const Value blocks = builder.reshape(expect_shape(x, "x", {count * format->bytes}), {count, format->bytes});
  const Term values = format->decode(Blocks(x.with(blocks))).to(call.dtype("output_dtype", DType::Float32));
  return builder.reshape(expect_floats(values, "the output"), shape);
}

}  // namespace roost::onnx
