#include "backends/opencl/clblast.h"

#include <clblast_c.h>

#include <algorithm>
#include <limits>
#include <mutex>
#include <set>
#include <tuple>

#include "backends/opencl/memory.h"
#include "core/fail.h"

namespace roost::opencl {
namespace {

struct Clblast {
  SharedLibrary library{
      "libclblast.so.1",
      "matrix products on OpenCL need CLBlast 1.5 or later (on Debian or Ubuntu, libclblast1)"};
  ROOST_IMPORT(CLBlastSgemm);
  ROOST_IMPORT(CLBlastDgemm);
  ROOST_IMPORT(CLBlastSgemmStridedBatched);
  ROOST_IMPORT(CLBlastDgemmStridedBatched);
  ROOST_IMPORT(CLBlastSGemmTempBufferSize);
  ROOST_IMPORT(CLBlastDGemmTempBufferSize);
};

const Clblast& clblast() {
  static const auto* loaded = new Clblast();
  return *loaded;
}

void check(CLBlastStatusCode status) {
  if (status != CLBlastSuccess)
    fail<DeviceError>("CLBlast failed with status {} (see clblast_c.h)", static_cast<int>(status));
}

/// A batch of matrices. The offset counts elements.
struct Matrices {
  cl_mem buffer = nullptr;
  int64_t offset = 0;
  codegen::MatrixLayout layout;

  CLBlastTranspose transpose() const {
    return layout.column_major ? CLBlastTransposeYes : CLBlastTransposeNo;
  }
  int64_t start(int64_t matrix) const { return offset + matrix * layout.batch_stride; }
};

struct Problem {
  DType dtype = DType::Float32;
  int64_t batch = 1;
  int64_t m = 1;
  int64_t n = 1;
  int64_t k = 1;
  Matrices a = {};
  Matrices b = {};
  Matrices sums = {};
};

/// Whether CLBlast would pad the matrices for its tiled kernel, as it does above a size that depends on the
/// device. With offsets, that kernel always needs temporary memory, and the other never does.
bool is_large(const Hardware& hardware, const Problem& p) {
  cl_command_queue queue = hardware.queue.get();
  size_t bytes = 0;
  const auto ask =
      p.dtype == DType::Float64 ? clblast().CLBlastDGemmTempBufferSize : clblast().CLBlastSGemmTempBufferSize;
  check(ask(CLBlastLayoutRowMajor, CLBlastTransposeNo, CLBlastTransposeNo, p.m, p.n, p.k, 1, p.k, 1, p.n, 1,
            p.n, &queue, &bytes));
  return bytes > 0;
}

void multiply_singly(const Hardware& hardware, const Problem& p) {
  cl_command_queue queue = hardware.queue.get();
  for (int64_t i = 0; i < p.batch; ++i) {
    const auto call = [&](auto gemm) {
      return gemm(CLBlastLayoutRowMajor, p.a.transpose(), p.b.transpose(), p.m, p.n, p.k, 1, p.a.buffer,
                  p.a.start(i), p.a.layout.leading_stride, p.b.buffer, p.b.start(i),
                  p.b.layout.leading_stride, 0, p.sums.buffer, p.sums.start(i), p.n, &queue, nullptr);
    };
    check(p.dtype == DType::Float64 ? call(clblast().CLBlastDgemm) : call(clblast().CLBlastSgemm));
  }
}

/// Only for matrices that are not large: there, the batched routine ignores the offsets of those that need no
/// padding.
void multiply_together(const Hardware& hardware, const Problem& p) {
  // The batch is a launch's third dimension, which some drivers limit to this.
  constexpr int64_t most_matrices = 65535;
  cl_command_queue queue = hardware.queue.get();
  for (int64_t i = 0; i < p.batch; i += most_matrices) {
    const auto call = [&](auto gemm) {
      return gemm(CLBlastLayoutRowMajor, p.a.transpose(), p.b.transpose(), p.m, p.n, p.k, 1, p.a.buffer,
                  p.a.start(i), p.a.layout.leading_stride, p.a.layout.batch_stride, p.b.buffer, p.b.start(i),
                  p.b.layout.leading_stride, p.b.layout.batch_stride, 0, p.sums.buffer, p.sums.start(i), p.n,
                  p.sums.layout.batch_stride, std::min(p.batch - i, most_matrices), &queue, nullptr);
    };
    check(p.dtype == DType::Float64 ? call(clblast().CLBlastDgemmStridedBatched)
                                    : call(clblast().CLBlastSgemmStridedBatched));
  }
}

Matrices locate_matrices(const Hardware& hardware, const Problem& p, const void* address,
                         const codegen::MatrixLayout& layout, int64_t rows, int64_t columns) {
  if (layout.column_major) std::swap(rows, columns);
  const int64_t reach = (p.batch - 1) * layout.batch_stride + (rows - 1) * layout.leading_stride + columns;
  const Location location = locate(hardware, address, reach * element_bytes(p.dtype));
  const int64_t offset = location.offset / element_bytes(p.dtype);
  if (offset + reach > std::numeric_limits<int32_t>::max()) {
    fail<UnsupportedError>("a matrix ends {} elements into its buffer; CLBlast reaches only 2^31 - 1",
                           offset + reach);
  }
  return {location.buffer, offset, layout};
}

}  // namespace

void prepare_product(const Hardware& hardware, const codegen::LibraryProduct& product) {
  static std::mutex mutex;
  static auto* prepared = new std::set<std::tuple<const Hardware*, DType, bool, bool, bool>>();
  const auto largest = [&](size_t axis) {
    return std::clamp<int64_t>(product.sizes[axis].upper_bound(), 1, 1 << 20);
  };
  const DType dtype = product.operand_type;
  const std::lock_guard lock(mutex);
  for (const bool singly : {false, true}) {
    const auto key = std::tuple{&hardware, dtype, product.a.column_major, product.b.column_major, singly};
    if (prepared->contains(key) ||
        (singly && !is_large(hardware, {dtype, 1, largest(1), largest(2), largest(3)})))
      continue;
    // One product of single elements builds the routine's program, which serves every size.
    const int64_t bytes = 3 * element_bytes(dtype);
    const Owned<cl_mem> buffer = create_buffer(hardware, bytes);
    fill_with_zeros(hardware, {buffer.get(), 0}, bytes);
    const Problem smallest{.dtype = dtype,
                           .a = {buffer.get(), 0, {product.a.column_major, 1, 1}},
                           .b = {buffer.get(), 1, {product.b.column_major, 1, 1}},
                           .sums = {buffer.get(), 2, {false, 1, 1}}};
    (singly ? multiply_singly : multiply_together)(hardware, smallest);
    prepared->insert(key);
  }
}

void queue_product(const Hardware& hardware, const codegen::LibraryProduct& product, const Frame& frame) {
  const Extents sizes = evaluate(product.sizes, frame.symbols);
  Problem p{product.operand_type, sizes[0], sizes[1], sizes[2], sizes[3]};
  const int64_t bytes = p.batch * p.m * p.n * element_bytes(p.dtype);
  if (bytes == 0) return;
  if (p.k == 0) return fill_with_zeros(hardware, locate(hardware, product.sums.in(frame), bytes), bytes);
  p.a = locate_matrices(hardware, p, product.a.address.in(frame), product.a.layout(frame.symbols), p.m, p.k);
  p.b = locate_matrices(hardware, p, product.b.address.in(frame), product.b.layout(frame.symbols), p.k, p.n);
  p.sums = locate_matrices(hardware, p, product.sums.in(frame), {false, p.n, p.m * p.n}, p.m, p.n);
  (is_large(hardware, p) ? multiply_singly : multiply_together)(hardware, p);
}

}  // namespace roost::opencl
