#pragma once

#include <cuda.h>

#include <compare>
#include <cstdint>

#include "backends/codegen/library_product.h"

namespace roost::cuda {

using codegen::MatrixLayout;

/// result [batch, M, N], dense, = a [batch, M, K] * b [batch, K, N]
struct MatmulProblem {
  int device = 0;
  DType operands = DType::Float32;
  DType result = DType::Float32;
  bool tf32 = false;
  int64_t batch = 1;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t depth = 0;
  MatrixLayout a;
  MatrixLayout b;
  int64_t workspace_bytes = 0;
  auto operator<=>(const MatmulProblem&) const = default;
};

/// The most that cuBLASLt is offered.
constexpr int64_t cublas_workspace_bytes = 4 << 20;

/// Queues the product through cuBLASLt. Needs a DeviceScope; `workspace` is on a 256-byte boundary.
void cublas_matmul(const MatmulProblem& problem, const void* a, const void* b, void* result, void* workspace,
                   CUstream stream);

}  // namespace roost::cuda
