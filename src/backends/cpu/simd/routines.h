#pragma once

#include <cstdint>
#include <string>

#include "roost/operators.h"

/// The precompiled vector loops that all CPU kernels are made of. Each lookup gives the routine for the best
/// instruction set of this processor.
namespace roost::cpu {

/// Such as "AVX2".
std::string instruction_set();

/// Map routines work on whole groups of this many elements, so that they need no code for a remainder.
constexpr int64_t lane_group = 16;

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t unit) { return divide_up(value, unit) * unit; }

/// out[i] = f(a[i], b[i], c[i]). Every array has room for `count` rounded up to `lane_group`, and `out`
/// overlaps no other. A Bool is a byte that is 0 or 1.
using MapRoutine = void (*)(void* out, const void* a, const void* b, const void* c, int64_t count);

/// Any `op` but Cast, on operands of an arithmetic type.
MapRoutine map_routine(MapOp op, DType type);
/// Converts between two arithmetic types, or between a dtype and its arithmetic type.
/// From Bool to Bool, it takes any byte.
MapRoutine convert_routine(DType from, DType to);
/// `floor_div` and `mod` of size.h, on Int64.
MapRoutine floor_div_routine();
MapRoutine mod_routine();

/// Folds or scans each row of a dense tile. `carry` has 8 bytes for each row, which take the result so far
/// over to the row's next tile; it is ignored if the tile `starts_row`. Only a row's last tile
/// may be narrower than `lane_group`, and `out` has room as for a MapRoutine.
using RowRoutine = void (*)(void* out, void* carry, const void* in, int64_t rows, int64_t columns,
                            bool starts_row);
RowRoutine fold_routine(ReduceOp op, DType type);
RowRoutine scan_routine(ReduceOp op, DType type);

/// In elements.
struct Strides {
  int64_t row = 0;
  int64_t column = 1;
};

/// Copies of elements of one size, which touch nothing but the elements.
struct MoveRoutines {
  void (*copy)(void* to, Strides to_strides, const void* from, Strides from_strides, int64_t rows,
               int64_t columns);
  /// tile[i] = memory[offsets[i]]
  void (*gather)(void* tile, const void* memory, const int64_t* offsets, int64_t count);
  /// memory[offsets[i]] = tile[i]
  void (*scatter)(void* memory, const void* tile, const int64_t* offsets, int64_t count);
};
MoveRoutines move_routines(DType dtype);

/// A matrix whose rows are dense and `pitch` elements apart.
template <class T>
struct Rows {
  T* data = nullptr;
  int64_t pitch = 0;
};

/// A product goes through `b` once for each group of this many rows.
constexpr int register_rows = 6;

struct Finish;

/// c = start + a * b, where b, c and start are one panel wide.
template <class T>
struct PanelProduct {
  int64_t rows = 0;
  int64_t depth = 0;
  Rows<const T> a;
  Rows<const T> b;
  Rows<T> c;
  /// Zeros if it has no data. It may be `c`.
  Rows<const T> start = {};
  /// A dense block as large as `b` to bring into the cache meanwhile. Any address is harmless.
  const T* upcoming = nullptr;
  /// If set, the sums go through it rather than to `c`. Only for float.
  const Finish* finish = nullptr;
};

template <class T>
struct ProductRoutine {
  int64_t panel_width;
  void (*multiply)(const PanelProduct<T>& product);
};
/// For float or double.
template <class T>
ProductRoutine<T> product_routine();

/// What a softmax has seen of one row so far.
struct RunningSoftmax {
  float maximum;
  float sum;
};

/// Steps of attention on a row of scores, whose length is a multiple of `lane_group`.
struct SoftmaxRoutines {
  /// scores[i] = keep[i] ? scores[i] * scale : -inf
  void (*keep)(float* scores, float scale, const uint8_t* keep, int64_t count);
  /// scores[i] = scores[i] * scale + addends[i], with zeros for null addends.
  void (*scale)(float* scores, float scale, const float* addends, int64_t count);
  /// Replaces scores by exp(score - maximum) and updates `running`. Returns the factor that takes earlier
  /// results to the new maximum.
  float (*exponentiate)(float* scores, int64_t count, RunningSoftmax& running);
};
SoftmaxRoutines softmax_routines();

}  // namespace roost::cpu
