// How elements lie in memory, and how they get to and from the types that arithmetic is done in.

#define DEVICE static inline
#define GLOBAL __global
#define EACH(i, count) for (int i = 0; i < (count); ++i)

// OpenCL C gives some of Roost's type names to vectors, and may reserve others.
#define int8 roost_int8
#define uint8 roost_uint8
#define int16 roost_int16
#define uint16 roost_uint16
#define float16 roost_float16

typedef char int8;
typedef uchar uint8;
typedef short int16;
typedef ushort uint16;
typedef int int32;
typedef uint uint32;
typedef long int64;
typedef ulong uint64;
typedef float float32;
// A byte that is true whenever it is not zero.
typedef uchar boolean;
// The 16-bit floats are only stored, so they are held as their bits.
typedef ushort float16;
typedef ushort bfloat16;

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double float64;
#define WITH_FLOAT64(...) __VA_ARGS__
#else
#define WITH_FLOAT64(...)
#endif

DEVICE ushort round_to_float16(float value) {
  ushort bits;
  vstore_half_rte(value, 0, (half*)&bits);
  return bits;
}

DEVICE ushort round_to_bfloat16(float value) {
  const uint bits = as_uint(value);
  return value != value ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

// Conversions are written as in C++.
#define bool(x) ((x) != 0)
#define boolean(x) ((x) != 0)
#define roost_int8(x) ((char)(x))
#define roost_uint8(x) ((uchar)(x))
#define roost_int16(x) ((short)(x))
#define roost_uint16(x) ((ushort)(x))
#define int32(x) ((int)(x))
#define uint32(x) ((uint)(x))
#define int64(x) ((long)(x))
#define uint64(x) ((ulong)(x))
#define roost_float16(x) round_to_float16(x)
#define bfloat16(x) round_to_bfloat16(x)
#define float32(x) ((float)(x))
#define float64(x) ((double)(x))
#define index_t(x) ((index_t)(x))
#define float32_from_bits(x) as_float(x)
#define float64_from_bits(x) as_double((long)(x))

#define widen_boolean(x) ((x) != 0)
#define widen_int8 int64
#define widen_uint8 int64
#define widen_int16 int64
#define widen_uint16 int64
#define widen_int32 int64
#define widen_uint32 int64
#define widen_int64 int64
#define widen_float32 float32
#define widen_float64 float64
DEVICE float widen_float16(ushort bits) { return vload_half(0, (const half*)&bits); }
DEVICE float widen_bfloat16(ushort bits) { return as_float((uint)bits << 16); }

#define RUN_OF(type) struct { type at[width]; }
#define load_if(wanted, address) ((wanted) ? *(address) : 0)
