#include <numbers>

#include "core/fail.h"
#include "frontend/fourier.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

/// From [..., 1] for real numbers or [..., 2] for complex ones.
Complex unpack(Call& call, Value x) {
  GraphBuilder& builder = call.builder;
  const int64_t parts = call.fixed(x->size(-1));
  if (parts != 1 && parts != 2) fail<FormatError>("expected a last size of 1 or 2, found {}", parts);
  const auto part = [&](int index) {
    return Term(builder, drop_axes(builder, builder.slice(x, -1, index, 1), {x->rank() - 1})).widened();
  };
  const Term real = part(0);
  return {real, parts == 2 ? part(1) : real.with(builder.broadcast(real.like(0), real->shape()))};
}

/// The first `count` along the last axis, as [..., count, 2].
Value pack(GraphBuilder& builder, const Complex& x, const Size& count) {
  return builder.slice(
      builder.concat({unsqueeze(builder, x.real, -1), unsqueeze(builder, x.imaginary, -1)}, -1), -2, 0,
      count);
}

int64_t checked_length(int64_t length) {
  if (length < 1 || length > GraphBuilder::largest_size)
    fail<FormatError>("expected a transform's length of 1 to {}, found {}", GraphBuilder::largest_size,
                      length);
  return length;
}

/// The whole spectrum of a real signal, from its first half.
Complex mirrored(const Complex& half, int64_t length) {
  GraphBuilder& builder = half.real.builder();
  const Term bin = half.real.with(progression(builder, length));
  const Term twin = bin.like(static_cast<double>(length)) - bin;
  const auto spread = [&](const Term& part) {
    return part.with(take(builder, part, -1, bin.map(MapOp::Min, twin)));
  };
  return {spread(half.real), where(twin < bin, -spread(half.imaginary), spread(half.imaginary))};
}

Value dft(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value given = call.tensor(0);
  const int axis =
      normalize_axis(call.opset() < 20 ? call.integer("axis", 1) : call.integer(2, -2), given->rank());
  if (axis == given->rank() - 1) fail<FormatError>("axis: expected one before the last, found {}", axis);
  const bool inverts = call.flag("inverse");
  const bool is_one_sided = call.flag("onesided");
  const bool gives_real = inverts && is_one_sided;
  const Size found = given->size(axis);
  const int64_t length =
      checked_length(call.has(1) ? call.integer(1) : call.fixed(gives_real ? 2 * (found - 1) : found));

  const Size read = gives_real ? length / 2 + 1 : length;
  const Value cut = builder.slice(move_axis(builder, given, axis, -2), -2, 0, min(found, read));
  const Complex x =
      unpack(call, builder.slice(builder.pad(cut, -2, 0, read - cut->size(-2), 0.0), -2, 0, read));
  const Value result = gives_real ? unsqueeze(builder, inverse_fourier(mirrored(x, length)).real, -1)
                                  : pack(builder, inverts ? inverse_fourier(x) : fourier(x),
                                         is_one_sided ? length / 2 + 1 : length);
  return builder.cast(move_axis(builder, result, -2, axis), given->dtype());
}

Value stft(Call& call) {
  GraphBuilder& builder = call.builder;
  // PyTorch's exporters leave the last axis off a real signal.
  const Value signal =
      call.tensor(0)->rank() == 2 ? unsqueeze(builder, call.tensor(0), 2) : Value(call.tensor(0));
  if (signal->rank() != 3) fail<FormatError>("signal: expected rank 3, found {}", to_string(signal->shape()));
  const int64_t step = call.integer(1);
  if (step < 1) fail<FormatError>("frame_step: expected 1 or more, found {}", step);
  const int64_t length = checked_length(
      call.has(3) ? call.integer(3)
                  : call.fixed(call.has(2) ? element_count(call.tensor(2)->shape()) : signal->size(1)));
  builder.require(
      {signal->size(1) - length, Requirement::Test::NonNegative, "a signal at least as long as a frame"});

  const Size frames = floor_div(max(signal->size(1) - length, 0), step) + 1;
  Term framed(builder, take(builder, signal, 1, builder.add(op::Iota{{frames, length}, 0, {step, 1}})));
  if (call.has(2)) framed = framed * framed.with(builder.reshape(call.tensor(2), {length, 1}));
  const Value spectra =
      pack(builder, fourier(unpack(call, framed)), call.flag("onesided", true) ? length / 2 + 1 : length);
  return builder.cast(spectra, signal->dtype());
}

Value as_output_type(Call& call, const Term& x) {
  const DType dtype = call.dtype("output_datatype", DType::Float32);
  return call.builder.bitcast(x.to(carrier(dtype)), dtype);
}

/// level - first * cos(angle) + second * cos(2 * angle)
Value cosine_window(Call& call, double level, double first, double second) {
  const Size length = call.size(0);
  const Term period =
      Term(call.builder, call.builder.size_value(call.flag("periodic", true) ? length : length - 1))
          .to(DType::Float64);
  const Term angle =
      period.with(progression(call.builder, length)).to(DType::Float64) * (2 * std::numbers::pi) / period;
  return as_output_type(call,
                        angle.map(MapOp::Cos) * -first + (angle * 2.0).map(MapOp::Cos) * second + level);
}

Value hann_window(Call& call) { return cosine_window(call, 0.5, 0.5, 0); }
Value hamming_window(Call& call) {
  return call.opset() < 29 ? cosine_window(call, 25.0 / 46, 21.0 / 46, 0)
                           : cosine_window(call, call.real("alpha", 0.54F), call.real("beta", 0.46F), 0);
}
Value blackman_window(Call& call) { return cosine_window(call, 0.42, 0.5, 0.08); }

Value mel_weight_matrix(Call& call) {
  GraphBuilder& builder = call.builder;
  const Size bands = call.size(0);
  const Size length = call.size(1);
  const auto real = [&](Value x) { return Term(builder, x).to(DType::Float64); };
  const auto number = [&](int input) { return real(builder.reshape(call.tensor(input), {})); };
  // The mel scale's constant factor cancels.
  const Term low = (number(3) / 700.0).map(MapOp::Log1p);
  const Term step = ((number(4) / 700.0).map(MapOp::Log1p) - low) / real(builder.size_value(bands + 2));
  const auto edge = [&](int offset) {
    const Term hertz = (real(progression(builder, bands, offset)) * step + low).map(MapOp::Expm1) * 700.0;
    return (hertz * real(builder.size_value(length + 1)) / number(2)).map(MapOp::Floor);
  };
  const Term bin = real(builder.iota({floor_div(length, 2) + 1, 1}, 0));
  const Term slope =
      where(bin < edge(1), (bin - edge(0)) / (edge(1) - edge(0)), (edge(2) - bin) / (edge(2) - edge(1)));
  return as_output_type(call, where(bin == edge(1), bin.like(1), slope.map(MapOp::Max, 0)));
}

constexpr Lowering table[] = {
    {"BlackmanWindow", blackman_window},    {"DFT", dft},
    {"HammingWindow", hamming_window},      {"HannWindow", hann_window},
    {"MelWeightMatrix", mel_weight_matrix}, {"STFT", stft},
};

}  // namespace

std::span<const Lowering> signal_lowerings() { return table; }

}  // namespace roost::onnx
