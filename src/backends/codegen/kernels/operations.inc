// What generated code computes, in the part of C that CUDA and OpenCL have in common. Each language first
// defines the macros that make a function for each type T of a family, and TYPED, which names one of them.

// For x >= 0 and y > 0; unsigned division is the quicker.
#define QUOTIENT (sizeof(T) == 4 ? (T)(uint32(x) / uint32(y)) : (T)(uint64(x) / uint64(y)))
#define FLOOR_QUOTIENT (x / y - (x % y != 0 && (x < 0) != (y < 0)))
INDEX_BINARY(quotient, QUOTIENT)
INDEX_BINARY(modulo, x - QUOTIENT * y)
INDEX_BINARY(floor_quotient, y == 0 ? 0 : FLOOR_QUOTIENT)
INDEX_BINARY(floor_modulo, y == 0 ? 0 : x - FLOOR_QUOTIENT * y)

DEVICE bool is_in_range(int64 value, int64 extent) { return uint64(value) < uint64(extent); }

DEVICE bool subscript(int64 value, int64 extent, bool active, GLOBAL int64* fault, int site) {
  if (active && !is_in_range(value, extent)) {
    fault[1] = value;
    fault[0] = site;
  }
  return is_in_range(value, extent);
}

#define FROM_LIBRARY(name) FLOAT_UNARY(op_##name, name(x))
FROM_LIBRARY(exp) FROM_LIBRARY(expm1) FROM_LIBRARY(log) FROM_LIBRARY(log1p) FROM_LIBRARY(sqrt)
FROM_LIBRARY(rsqrt) FROM_LIBRARY(sin) FROM_LIBRARY(cos) FROM_LIBRARY(tan) FROM_LIBRARY(asin)
FROM_LIBRARY(acos) FROM_LIBRARY(atan) FROM_LIBRARY(sinh) FROM_LIBRARY(cosh) FROM_LIBRARY(tanh)
FROM_LIBRARY(erf) FROM_LIBRARY(floor) FROM_LIBRARY(ceil) FROM_LIBRARY(trunc)
FLOAT_UNARY(op_neg, -x)
FLOAT_UNARY(op_abs, fabs(x))
FLOAT_UNARY(op_round, rint(x))
FLOAT_UNARY(op_sigmoid, 1 / (1 + exp(-x)))
FLOAT_UNARY(op_gelu, x * (T)0.5 * (1 + erf(x * (T)0.7071067811865476)))
// As a sigmoid, because a library's tanh may stop just short of -1.
FLOAT_UNARY(op_gelu_tanh, x / (1 + exp((T)(-2 * 0.7978845608028654) * (x + (T)0.044715 * x * x * x))))
FLOAT_BINARY(op_add, x + y)
FLOAT_BINARY(op_sub, x - y)
FLOAT_BINARY(op_mul, x * y)
FLOAT_BINARY(op_div, x / y)
FLOAT_BINARY(op_rem, fmod(x, y))
FLOAT_BINARY(op_pow, pow(x, y))
FLOAT_BINARY(op_atan2, atan2(x, y))
ANY_BINARY(op_min, x < y || x != x ? x : y)
ANY_BINARY(op_max, x > y || x != x ? x : y)
BITS_BINARY(op_and, x & y)
BITS_BINARY(op_or, x | y)
BITS_BINARY(op_xor, x ^ y)
FLOAT_TEST(op_is_nan, x != x)
COMPARISON(op_eq, x == y)
COMPARISON(op_ne, x != y)
COMPARISON(op_lt, x < y)
COMPARISON(op_le, x <= y)
CHOICE(op_where, condition ? x : y)

DEVICE bool TYPED(op_not, bool)(bool x) { return !x; }

// Signed overflow is undefined, so integers wrap by way of unsigned arithmetic.
#define INTEGER(name) DEVICE int64 TYPED(name, int64)
INTEGER(op_not)(int64 x) { return ~x; }
INTEGER(op_neg)(int64 x) { return -uint64(x); }
INTEGER(op_abs)(int64 x) { return x < 0 ? int64(-uint64(x)) : x; }
INTEGER(op_add)(int64 x, int64 y) { return uint64(x) + uint64(y); }
INTEGER(op_sub)(int64 x, int64 y) { return uint64(x) - uint64(y); }
INTEGER(op_mul)(int64 x, int64 y) { return uint64(x) * uint64(y); }
INTEGER(op_div)(int64 x, int64 y) { return y == 0 ? 0 : (y == -1 ? int64(-uint64(x)) : x / y); }
INTEGER(op_rem)(int64 x, int64 y) { return y == 0 || y == -1 ? 0 : x % y; }
INTEGER(op_shift_left)(int64 x, int64 y) { return uint64(y) < 64 ? int64(uint64(x) << y) : 0; }
INTEGER(op_shift_right)(int64 x, int64 y) { return x >> (uint64(y) < 64 ? y : 63); }
INTEGER(op_pow)(int64 x, int64 y) {
  if (y < 0) return x == 1 || x == -1 ? (y & 1 ? x : 1) : 0;
  uint64 result = 1;
  for (uint64 square = x; y > 0; y >>= 1, square *= square) result = y & 1 ? result * square : result;
  return result;
}

// The runs that this thread works on, counted from column `first`.
#define COLUMNS(first)                                      \
  index_t column[chunks];                                   \
  bool active[chunks];                                      \
  EACH (c, chunks) {                                        \
    column[c] = (first) + (c * row_threads + lane) * width; \
    active[c] = column[c] < length;                         \
  }
