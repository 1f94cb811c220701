#include "backends/cuda/launch.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/driver.h"
#include "core/fail.h"

namespace roost::cuda {
namespace {

CUtensorMapDataType data_type(const MatrixMap& matrix) {
  if (matrix.rounds) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
  return element_bytes(matrix.dtype) == 4 ? CU_TENSOR_MAP_DATA_TYPE_UINT32 : CU_TENSOR_MAP_DATA_TYPE_UINT16;
}

CUtensorMap encode_windows(const MatrixMap& matrix, const ImageWindows& windows, const Frame& frame) {
  const auto bytes = static_cast<uint32_t>(element_bytes(matrix.dtype));
  const auto& [across, down] = windows.axes;
  const auto extent = [&](const Size& size) { return static_cast<cuuint64_t>(size.evaluate(frame.symbols)); };
  const std::array extents{extent(matrix.columns), extent(across.extent), extent(down.extent),
                           extent(windows.images)};
  const cuuint64_t pixel = extents[0] * bytes;
  const std::array<cuuint64_t, 3> strides{pixel, pixel * extents[1], pixel * extents[1] * extents[2]};
  const std::array lower{across.lower, down.lower};
  const std::array upper{across.upper, down.upper};
  const std::array<cuuint32_t, 4> steps{1, static_cast<cuuint32_t>(across.stride),
                                        static_cast<cuuint32_t>(down.stride), 1};
  CUtensorMap map;
  check(driver().cuTensorMapEncodeIm2col(
            &map, data_type(matrix), extents.size(), matrix.address.in(frame), extents.data(), strides.data(),
            lower.data(), upper.data(), 128 / bytes, matrix.box_rows, steps.data(),
            CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
            CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe an image");
  return map;
}

CUtensorMap encode(const MatrixMap& matrix, const Frame& frame) {
  if (matrix.windows) return encode_windows(matrix, *matrix.windows, frame);
  const auto bytes = static_cast<uint32_t>(element_bytes(matrix.dtype));
  const std::array<cuuint64_t, 2> extents{static_cast<cuuint64_t>(matrix.columns),
                                          static_cast<cuuint64_t>(matrix.rows.evaluate(frame.symbols))};
  const cuuint64_t row_bytes = matrix.row_stride.evaluate(frame.symbols) * bytes;
  const std::array<cuuint32_t, 2> box{128 / bytes, static_cast<cuuint32_t>(matrix.box_rows)};
  const std::array<cuuint32_t, 2> steps{1, 1};

  CUtensorMap map;
  check(driver().cuTensorMapEncodeTiled(&map, data_type(matrix), 2, matrix.address.in(frame), extents.data(),
                                        &row_bytes, box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        CU_TENSOR_MAP_SWIZZLE_128B, CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
                                        CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "describe a matrix");
  return map;
}

}  // namespace

void launch_kernel(const Function& function, int64_t blocks, int threads, void** parameters, CUstream stream,
                   bool overlaps) {
  if (blocks > std::numeric_limits<int32_t>::max())
    fail<UnsupportedError>("{} needs {} blocks; the most is 2^31 - 1", function.name(), blocks);
  CUlaunchAttribute overlap{};
  overlap.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  overlap.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{static_cast<unsigned>(blocks),
                              1,
                              1,
                              static_cast<unsigned>(threads),
                              1,
                              1,
                              static_cast<unsigned>(function.shared_bytes()),
                              stream,
                              &overlap,
                              overlaps ? 1U : 0U};
  const CUresult result = driver().cuLaunchKernelEx(&config, function.handle(), parameters, nullptr);
  if (result != CUDA_SUCCESS) check(result, "launch " + function.name());
}

BoundKernel::BoundKernel(const KernelCall& call, const Frame& frame)
    : call_(&call), blocks_(call.blocks.evaluate(frame.symbols)) {
  if (const int64_t rows = call.counted_rows.evaluate(frame.symbols); rows > most_counted_rows)
    fail<UnsupportedError>("a product or a convolution has {} rows; the most is {}", rows, most_counted_rows);
  if (!is_empty()) bind(frame);
}

void BoundKernel::bind(const Frame& frame) {
  for (size_t i = 0; i < call_->maps.size(); ++i) maps_.at(i) = encode(call_->maps[i], frame);
  words_.clear();
  for (const Address& address : call_->pointers) words_.push_back(device_pointer(address.in(frame)));
  words_.insert(words_.end(), frame.symbols.begin(), frame.symbols.end());
}

std::array<void*, 3> BoundKernel::parameters() {
  std::array<void*, 3> list{maps_.data(), &maps_[1]};
  list.at(call_->maps.size()) = words_.data();
  return list;
}

bool BoundKernel::touches_caller() const {
  return std::ranges::any_of(call_->pointers, &Address::moves_between_calls);
}

void BoundKernel::launch(CUstream stream, bool overlaps) {
  launch_kernel(*call_->function, blocks_, call_->threads, parameters().data(), stream, overlaps);
}

void BoundKernel::follow_caller(const Frame& frame, CUgraphExec graph, CUgraphNode node) {
  const auto is_current = [&](const Address& address, uint64_t word) {
    return device_pointer(address.in(frame)) == word;
  };
  if (std::equal(call_->pointers.begin(), call_->pointers.end(), words_.begin(), is_current)) return;
  // Kept apart until the graph has taken it, so that a failure is not mistaken for an update.
  BoundKernel moved(*call_, frame);
  std::array<void*, 3> list = moved.parameters();
  CUDA_KERNEL_NODE_PARAMS update{};
  update.func = call_->function->handle();
  update.gridDimX = blocks_;
  update.blockDimX = call_->threads;
  update.gridDimY = update.gridDimZ = update.blockDimY = update.blockDimZ = 1;
  update.sharedMemBytes = call_->function->shared_bytes();
  update.kernelParams = list.data();
  check(driver().cuGraphExecKernelNodeSetParams(graph, node, &update), "update a graph");
  *this = std::move(moved);
}

}  // namespace roost::cuda
