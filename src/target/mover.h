#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/strided_copy.h"
#include "target/backend.h"

namespace roost {

/// A strided copy that may turn one float type into another, by way of Float32.
struct Move {
  /// Null to only look for overflow.
  void* to = nullptr;
  const void* from = nullptr;
  DType to_dtype = DType::Float32;
  DType from_dtype = DType::Float32;
  std::vector<CopyAxis> axes;
  /// Whether to report a finite value that becomes infinite.
  bool is_checked = false;

  int64_t element_count() const;
};

/// The fewest axes, and at least one, for the same copy. The destination's strides shrink along them.
std::vector<CopyAxis> in_storage_order(std::vector<CopyAxis> axes);

/// Makes many moves at once. A back end that can do so itself derives from this as well.
///
/// Both ways of moving wait, and give the position of a checked move that overflowed. They may use `threads`
/// of the host's, and run beside the work on the device's streams, not after it.
class Mover {
 public:
  virtual ~Mover() = default;

  /// Builds all that `move` needs, so that it then neither compiles nor runs out of memory.
  virtual void prepare(const DeviceDescription& /*description*/, const CompileOptions& /*options*/) {}
  /// Whether `move` takes moves between two dtypes.
  virtual bool converts() const { return true; }
  /// Within the device. Only the host takes addresses that are not aligned to their elements.
  virtual std::optional<size_t> move(const Device& device, std::span<const Move> moves, int threads) = 0;
  /// From the host, between any float types. The moves are dense, and their destinations ascend within one
  /// allocation, whose other bytes may be overwritten.
  virtual std::optional<size_t> upload(const Device& device, std::span<const Move> moves, int threads) = 0;
};

/// The back end's own, or else one that works through Backend::copy.
Mover& mover_for(const Device& device);

}  // namespace roost
