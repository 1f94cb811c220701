#pragma once

#include <compare>
#include <functional>

#include "backends/codegen/staging.h"

namespace roost::codegen {

/// How a batch of matrices lies in memory, in elements. Either its rows or its columns are contiguous.
struct MatrixLayout {
  bool column_major = false;
  int64_t leading_stride = 0;
  int64_t batch_stride = 0;
  auto operator<=>(const MatrixLayout&) const = default;
};

struct MatrixOperand {
  Address address;
  bool column_major = false;
  Size leading_stride;
  Size batch_stride;

  MatrixLayout layout(std::span<const int64_t> symbols) const {
    return {column_major, leading_stride.evaluate(symbols), batch_stride.evaluate(symbols)};
  }
};

/// The part of a product that a BLAS library computes: dense sums [batch, M, N] = a * b.
struct LibraryProduct {
  DType operand_type = DType::Float32;
  DType sum_type = DType::Float32;
  /// Batch, M, N and K.
  Shape sizes;
  MatrixOperand a;
  MatrixOperand b;
  Address sums;
};

struct LibraryAbilities {
  /// Otherwise 16-bit operands are widened first.
  bool multiplies_halves = false;
  /// Whether it may be given memory that moves between calls.
  bool follows_caller = false;
};

/// Adds copies of the operands that the library cannot take as they are, then `add_call`'s launch, then the
/// epilogue as a loop of its own.
void stage_library_product(const ProductKernel& product, LibraryAbilities abilities, Staging& staging,
                           const std::function<void(const LibraryProduct&)>& add_call);

/// The product's epilogue with its bias spelled out. `sum` stands for the product without the bias.
Formula epilogue_with_bias(const ProductKernel& product, const std::vector<Argument>& arguments,
                           const Term& sum);

}  // namespace roost::codegen
