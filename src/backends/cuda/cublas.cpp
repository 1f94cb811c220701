#include "backends/cuda/cublas.h"

#include <cublasLt.h>

#include <array>
#include <map>
#include <mutex>

#include "backends/cuda/driver.h"
#include "core/fail.h"

namespace roost::cuda {
namespace {

struct CublasLt {
  Library library{"libcublasLt.so.13",
                  "install it with `pip install 'roost[cuda]'`, or install the CUDA 13 toolkit"};
  ROOST_IMPORT(cublasLtCreate);
  ROOST_IMPORT(cublasLtGetStatusString);
  ROOST_IMPORT(cublasLtMatmul);
  ROOST_IMPORT(cublasLtMatmulAlgoGetHeuristic);
  ROOST_IMPORT(cublasLtMatmulDescInit_internal);
  ROOST_IMPORT(cublasLtMatmulDescSetAttribute);
  ROOST_IMPORT(cublasLtMatrixLayoutInit_internal);
  ROOST_IMPORT(cublasLtMatrixLayoutSetAttribute);
  ROOST_IMPORT(cublasLtMatmulPreferenceInit_internal);
  ROOST_IMPORT(cublasLtMatmulPreferenceSetAttribute);
};

const CublasLt& lt() {
  static const CublasLt api;
  return api;
}

void check(cublasStatus_t status) {
  if (status != CUBLAS_STATUS_SUCCESS)
    fail<DeviceError>("cuBLASLt failed: {}", lt().cublasLtGetStatusString(status));
}

cudaDataType data_type(DType dtype) {
  switch (dtype) {
    case DType::Float16: return CUDA_R_16F;
    case DType::BFloat16: return CUDA_R_16BF;
    case DType::Float64: return CUDA_R_64F;
    default: return CUDA_R_32F;
  }
}

/// cuBLASLt is column-major, so it sees the transpose of each matrix and computes b' * a'.
cublasLtMatrixLayoutOpaque_t describe(DType dtype, int64_t batch, int64_t rows, int64_t columns,
                                      const MatrixLayout& layout) {
  cublasLtMatrixLayoutOpaque_t matrix{};
  check(lt().cublasLtMatrixLayoutInit_internal(&matrix, sizeof matrix, data_type(dtype),
                                               layout.column_major ? rows : columns,
                                               layout.column_major ? columns : rows, layout.leading_stride));
  const auto count = static_cast<int32_t>(batch);
  if (count != batch) fail<UnsupportedError>("a product has {} matrices; the most is 2^31 - 1", batch);
  check(lt().cublasLtMatrixLayoutSetAttribute(&matrix, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &count,
                                              sizeof count));
  check(lt().cublasLtMatrixLayoutSetAttribute(&matrix, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                                              &layout.batch_stride, sizeof layout.batch_stride));
  return matrix;
}

struct Descriptors {
  explicit Descriptors(const MatmulProblem& p)
      : a(describe(p.operands, p.batch, p.rows, p.depth, p.a)),
        b(describe(p.operands, p.batch, p.depth, p.columns, p.b)),
        result(describe(p.result, p.batch, p.rows, p.columns, {false, p.columns, p.rows * p.columns})) {
    const bool is_double = p.operands == DType::Float64;
    const bool is_tf32 = p.tf32 && p.operands == DType::Float32;
    const cublasComputeType_t compute =
        is_double ? CUBLAS_COMPUTE_64F : (is_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
    check(lt().cublasLtMatmulDescInit_internal(&operation, sizeof operation, compute,
                                               is_double ? CUDA_R_64F : CUDA_R_32F));
    for (const auto& [attribute, layout] :
         {std::pair{CUBLASLT_MATMUL_DESC_TRANSA, p.b}, {CUBLASLT_MATMUL_DESC_TRANSB, p.a}}) {
      const cublasOperation_t transpose = layout.column_major ? CUBLAS_OP_T : CUBLAS_OP_N;
      check(lt().cublasLtMatmulDescSetAttribute(&operation, attribute, &transpose, sizeof transpose));
    }
  }

  cublasLtMatmulDescOpaque_t operation{};
  cublasLtMatrixLayoutOpaque_t a;
  cublasLtMatrixLayoutOpaque_t b;
  cublasLtMatrixLayoutOpaque_t result;
};

/// Of every matrix of the batch, up to the 16 bytes that any kernel needs.
uint32_t alignment_of(const void* address, const MatrixLayout& layout, DType dtype) {
  const uint64_t bits =
      device_pointer(address) | static_cast<uint64_t>(layout.batch_stride * element_bytes(dtype)) | 16U;
  return static_cast<uint32_t>(bits & -bits);
}

using Alignments = std::array<uint32_t, 3>;

cublasLtMatmulAlgo_t choose_algorithm(cublasLtHandle_t handle, Descriptors& d, const Alignments& alignments,
                                      int64_t workspace_bytes) {
  cublasLtMatmulPreferenceOpaque_t preference{};
  check(lt().cublasLtMatmulPreferenceInit_internal(&preference, sizeof preference));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    check(lt().cublasLtMatmulPreferenceSetAttribute(&preference, attribute, &value, sizeof value));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, static_cast<uint64_t>(workspace_bytes));
  // Other schemes add partial sums in the result's type, or in no fixed order.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignments[1]);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignments[0]);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignments[2]);
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignments[2]);
  cublasLtMatmulHeuristicResult_t best{};
  int found = 0;
  check(lt().cublasLtMatmulAlgoGetHeuristic(handle, &d.operation, &d.b, &d.a, &d.result, &d.result,
                                            &preference, 1, &best, &found));
  if (found == 0) check(CUBLAS_STATUS_NOT_SUPPORTED);
  return best.algo;
}

/// The heuristic takes far longer than a launch, and a model's layers all ask it the same.
std::pair<cublasLtHandle_t, cublasLtMatmulAlgo_t> plan(const MatmulProblem& problem, Descriptors& descriptors,
                                                       const Alignments& alignments) {
  constexpr size_t most_remembered = 4096;
  static std::mutex mutex;
  static std::map<int, cublasLtHandle_t> handles;
  static std::map<std::pair<MatmulProblem, Alignments>, cublasLtMatmulAlgo_t> algorithms;
  const std::lock_guard lock(mutex);
  cublasLtHandle_t& handle = handles[problem.device];
  if (handle == nullptr) check(lt().cublasLtCreate(&handle));
  if (algorithms.size() > most_remembered) algorithms.clear();
  auto known = algorithms.find({problem, alignments});
  if (known == algorithms.end())
    known = algorithms
                .emplace(std::pair{problem, alignments},
                         choose_algorithm(handle, descriptors, alignments, problem.workspace_bytes))
                .first;
  return {handle, known->second};
}

}  // namespace

void cublas_matmul(const MatmulProblem& problem, const void* a, const void* b, void* result, void* workspace,
                   CUstream stream) {
  const int64_t matrix_elements = problem.rows * problem.columns;
  if (problem.batch * matrix_elements == 0) return;
  if (problem.depth == 0) {
    return cuda::check(
        driver().cuMemsetD8Async(device_pointer(result), 0,
                                 problem.batch * matrix_elements * element_bytes(problem.result), stream),
        "clear memory");
  }
  Descriptors d(problem);
  const Alignments alignments{
      alignment_of(a, problem.a, problem.operands), alignment_of(b, problem.b, problem.operands),
      alignment_of(result, {.batch_stride = problem.batch > 1 ? matrix_elements : 0}, problem.result)};
  const auto [handle, algorithm] = plan(problem, d, alignments);
  const auto launch = [&, handle = handle, algorithm = algorithm](auto one) {
    const decltype(one) zero = 0;
    check(lt().cublasLtMatmul(handle, &d.operation, &one, b, &d.b, a, &d.a, &zero, result, &d.result, result,
                              &d.result, &algorithm, workspace, problem.workspace_bytes, stream));
  };
  problem.operands == DType::Float64 ? launch(1.0) : launch(1.0F);
}

}  // namespace roost::cuda
