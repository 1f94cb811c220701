#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "backends/codegen/staging.h"
#include "backends/cuda/function.h"
#include "target/backend.h"

namespace roost::cuda {

using codegen::Address;

constexpr int64_t most_counted_rows = (1 << 30) - 1;

/// The windows of a dense image [N, H, W, C], as the tensor copy engine walks them.
struct ImageWindows {
  struct Axis {
    Size extent;
    /// Windows start at `lower`, and no further on than `upper` past the image's last position.
    int lower = 0;
    int upper = 0;
    int stride = 1;
  };
  Size images;
  /// Across, then down.
  std::array<Axis, 2> axes = {};
};

/// A matrix with contiguous rows, which the tensor copy engine reads in boxes of 128-byte rows.
struct MatrixMap {
  Address address;
  DType dtype = DType::Float16;
  Size rows;
  int64_t columns = 0;
  Size row_stride;
  int box_rows = 0;
  /// Float32 is rounded to TensorFloat-32 on the way in, where wgmma would truncate it.
  bool rounds = false;
  /// With these, the rows are the pixels at one place of each window, and the columns are their channels.
  std::optional<ImageWindows> windows = std::nullopt;
};

/// A launch of one of Roost's kernels. Its parameters are the maps, then one struct of the pointers and the
/// symbols.
struct KernelCall {
  std::shared_ptr<Function> function;
  Size blocks;
  int threads = 0;
  std::vector<Address> pointers;
  std::vector<MatrixMap> maps = {};
  /// Rows that the kernel counts in 32 bits. A call with more than `most_counted_rows` is refused.
  Size counted_rows = 0;
};

/// Work that one of NVIDIA's libraries queues. It never touches memory that moves between calls.
using LibraryCall = std::function<void(const Frame&, CUstream)>;

using Operation = std::variant<KernelCall, LibraryCall>;

/// One way to run a Kernel.
struct Candidate {
  std::vector<Operation> operations;
  Size workspace_bytes = 0;
  /// Estimated microseconds, to be compared with the kernel's other candidates.
  std::function<double(std::span<const int64_t> symbols)> cost = [](auto) { return 1.0; };
};

}  // namespace roost::cuda
