#include "frontend/fourier.h"

#include <bit>
#include <numbers>

#include "frontend/indexing.h"
#include "ir/operator_table.h"

namespace roost::frontend {
namespace {

/// Up to this length a transform is a product with its matrix. A prime may be longer.
constexpr int64_t longest_direct = 64;
constexpr int64_t longest_direct_prime = 512;

Complex operator*(const Complex& a, const Complex& b) {
  return {a.real * b.real - a.imaginary * b.imaginary, a.real * b.imaginary + a.imaginary * b.real};
}

Complex moved(const Complex& x, const auto& move) {
  return {x.real.with(move(x.real)), x.real.with(move(x.imaginary))};
}

Complex conjugate(const Complex& x) { return {x.real, -x.imaginary}; }

/// exp(-2 pi i * turns / period), with the whole turns taken off exactly.
Complex roots(const Term& turns, int64_t period, DType dtype) {
  const auto whole = static_cast<double>(period);
  const Term angle = turns.map(MapOp::Rem, whole).to(DType::Float64) * (-2 * std::numbers::pi / whole);
  return {angle.map(MapOp::Cos).to(dtype), angle.map(MapOp::Sin).to(dtype)};
}

Complex root_table(const Term& like, int64_t rows, int64_t columns, int64_t period) {
  GraphBuilder& builder = like.builder();
  return roots(like.with(builder.iota({rows, columns}, 0)) * like.with(builder.iota({rows, columns}, 1)),
               period, like->dtype());
}

Complex by_matrix(const Complex& x, int64_t length) {
  const Complex matrix = root_table(x.real, length, length, length);
  const auto times = [](const Term& a, const Term& b) { return a.with(a.builder().matmul(a, b)); };
  const Complex of_real{times(x.real, matrix.real), times(x.real, matrix.imaginary)};
  if (uniform_value(x.imaginary) == Scalar(0.0)) return of_real;
  return {of_real.real - times(x.imaginary, matrix.imaginary),
          of_real.imaginary + times(x.imaginary, matrix.real)};
}

/// Cooley and Tukey's: transforms of length `first`, a twist, and transforms of length `second`.
Complex by_factors(const Complex& x, int64_t first, int64_t second) {
  GraphBuilder& builder = x.real.builder();
  const auto turn = [&](Value part) { return builder.swap_axes(part, -1, -2); };
  const Complex columns = fourier(moved(x, [&](Value part) {
    return turn(split_axis(builder, part, -1, {first, second}));
  }));
  const Complex rows = fourier(moved(columns * root_table(x.real, second, first, first * second), turn));
  return moved(rows, [&](Value part) { return builder.reshape(turn(part), x.real->shape()); });
}

/// Bluestein's: a convolution with a chirp, which may be padded to a length with small factors.
Complex by_chirp(const Complex& x, int64_t length) {
  GraphBuilder& builder = x.real.builder();
  const auto padded = static_cast<int64_t>(std::bit_ceil<uint64_t>(2 * length));
  const auto chirp = [&](const Term& n) { return roots(n * n, 2 * length, x.real->dtype()); };
  const Term position = x.real.with(progression(builder, padded));
  const Complex weights = chirp(x.real.with(progression(builder, length)));
  const Complex filter =
      conjugate(chirp(position.map(MapOp::Min, position.like(static_cast<double>(padded)) - position)));
  const Complex signal =
      moved(x * weights, [&](Value part) { return builder.pad(part, -1, 0, padded - length, 0.0); });
  return weights * moved(inverse_fourier(fourier(signal) * fourier(filter)),
                         [&](Value part) { return builder.slice(part, -1, 0, length); });
}

}  // namespace

Complex fourier(const Complex& x) {
  const int64_t length = x.real->size(-1).constant();
  if (length <= longest_direct) return by_matrix(x, length);
  int64_t factor = 1;
  for (int64_t trial = 2; trial * trial <= length; ++trial) factor = length % trial == 0 ? trial : factor;
  if (factor > 1) return by_factors(x, factor, length / factor);
  return length <= longest_direct_prime ? by_matrix(x, length) : by_chirp(x, length);
}

Complex inverse_fourier(const Complex& x) {
  const auto length = static_cast<double>(x.real->size(-1).constant());
  return moved(conjugate(fourier(conjugate(x))), [&](const Term& part) { return part / length; });
}

}  // namespace roost::frontend
