#pragma once

#include <optional>

#include "backends/cpu/interpreter.h"
#include "backends/cpu/simd/convolution.h"

namespace roost::cpu {

/// An epilogue that is min(max(sum * scale + shift + residual, low), high) or a part of that, all in Float32.
/// Most of a convolutional network's are, and they are done before the sums leave their registers.
struct AffineEpilogue {
  /// A position in Plan::buffers, and the offset of element (0, 0).
  struct Place {
    int buffer;
    Size offset;
  };
  Place output;
  std::optional<Place> scale = std::nullopt;
  std::optional<Place> shift = std::nullopt;
  std::optional<Place> residual = std::nullopt;
  Limits limits = {};
};

/// What follows a product's sums. It serves every shape.
struct CompiledEpilogue {
  CompiledEpilogue(const ProductKernel& kernel, const std::vector<Argument>& arguments, DType sums);

  Program program;
  std::optional<AffineEpilogue> affine;
  DType sum_type;
};

/// The same for one shape.
class Epilogue {
 public:
  Epilogue(const CompiledEpilogue& compiled, std::span<const int64_t> symbols);

  const Extents& extents() const { return bound_.extents; }
  void place(ScratchLayout& layout, int64_t most_rows);

 private:
  friend class EpilogueRunner;

  const CompiledEpilogue& compiled_;
  BoundProgram bound_;
  Extents symbols_;
};

/// Runs an epilogue on one thread.
class EpilogueRunner {
 public:
  EpilogueRunner(const Epilogue& epilogue, void* const* buffers, std::byte* scratch);

  /// What a routine can do in this runner's place, from (row, column) on.
  std::optional<Finish> finish_at(int64_t row, int64_t column) const {
    return compiled_.affine ? std::optional(finish_.at(row, column)) : std::nullopt;
  }

  /// The block is at most `tile_elements` wide, and there is room to read `lane_group` past its sums.
  void run(const Tile& block, Rows<const void> sums);

 private:
  const CompiledEpilogue& compiled_;
  Interpreter interpreter_;
  /// At element (0, 0).
  Finish finish_;
  void (*routine_)(const Finish&, Rows<const float>, int64_t, int64_t) = convolution_routines().finish;
};

}  // namespace roost::cpu
