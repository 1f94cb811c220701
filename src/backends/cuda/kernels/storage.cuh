// How elements lie in memory, and how they get to and from the types that arithmetic is done in.
#pragma once

#define DEVICE __device__ __forceinline__
#define EACH(i, count) _Pragma("unroll") for (int i = 0; i < (count); ++i)

using int8 = signed char;
using uint8 = unsigned char;
using int16 = short;
using uint16 = unsigned short;
using int32 = int;
using uint32 = unsigned;
using int64 = long long;
using uint64 = unsigned long long;
using float32 = float;
using float64 = double;

// A byte that is true whenever it is not zero.
struct boolean {
  uint8 bits;
  boolean() = default;
  DEVICE explicit boolean(bool value) : bits(value) {}
};

struct float16 {
  uint16 bits;
  float16() = default;
  DEVICE explicit float16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
};

struct bfloat16 {
  uint16 bits;
  bfloat16() = default;
  DEVICE explicit bfloat16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
};

DEVICE float float32_from_bits(uint32 bits) { return __uint_as_float(bits); }
DEVICE double float64_from_bits(int64 bits) { return __longlong_as_double(bits); }

template <class T>
DEVICE int64 widen(T x) {
  return x;
}
DEVICE bool widen(boolean x) { return x.bits != 0; }
DEVICE float widen(float x) { return x; }
DEVICE double widen(double x) { return x; }
DEVICE float widen(bfloat16 x) { return __uint_as_float(uint32(x.bits) << 16); }
DEVICE float widen(float16 x) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
  return wide;
}

template <class A, class B>
constexpr bool is_same = false;
template <class A>
constexpr bool is_same<A, A> = true;
template <class T>
constexpr bool is_half = is_same<T, float16> || is_same<T, bfloat16>;

// Two 16-bit floats in one register, for the price of one conversion.
template <class T>
DEVICE uint32 narrow_pair(float low, float high) {
  uint32 pair;
  if constexpr (is_same<T, float16>) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// Neighbouring elements that one instruction moves.
template <class T, int width>
struct alignas(sizeof(T) * width < 16 ? sizeof(T) * width : 16) Pack {
  T at[width];
};

#define RUN_OF(type) Pack<type, width>

template <int width, class T>
DEVICE Pack<T, width>* as_pack(T* address) {
  return reinterpret_cast<Pack<T, width>*>(address);
}

// Memory is moved as whole words: left to itself, the compiler takes packs of small elements apart.
template <int bytes>
struct WordOf;
// clang-format off
template <> struct WordOf<1> { using Type = uint8; };
template <> struct WordOf<2> { using Type = uint16; };
template <> struct WordOf<4> { using Type = uint32; };
template <> struct WordOf<8> { using Type = uint2; };
template <> struct WordOf<16> { using Type = uint4; };
template <> struct WordOf<32> { using Type = Pack<uint4, 2>; };
template <> struct WordOf<64> { using Type = Pack<uint4, 4>; };
// clang-format on
template <class T>
using Word = typename WordOf<sizeof(T)>::Type;

template <class T>
DEVICE T load_if(bool wanted, const T* address) {
  Word<T> word = {};
  if (wanted) word = *reinterpret_cast<const Word<T>*>(address);
  T value;
  memcpy(&value, &word, sizeof value);
  return value;
}

template <class T>
DEVICE void store_word(void* address, const T& value) {
  Word<T> word;
  memcpy(&word, &value, sizeof value);
  *static_cast<Word<T>*>(address) = word;
}

template <class T, class Wide, int width>
DEVICE void store_run(T* address, const Wide (&run)[width]) {
  if constexpr (is_half<T> && width > 1) {
    Pack<uint32, width / 2> pairs;
    EACH (i, width / 2) pairs.at[i] = narrow_pair<T>(run[2 * i], run[2 * i + 1]);
    store_word(address, pairs);
  } else {
    Pack<T, width> pack;
    EACH (i, width) pack.at[i] = T(run[i]);
    store_word(address, pack);
  }
}

DEVICE uint32 shared_address(const void* pointer) { return uint32(__cvta_generic_to_shared(pointer)); }
