#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "roost/graph.h"
#include "roost/options.h"
#include "target/kernel.h"

namespace roost {

/// All that the compiler may know of a device.
struct DeviceDescription {
  Device device;
  std::string name;
  /// Such as "sm_90" or "AVX2".
  std::string architecture;
  /// Multiprocessors or threads.
  int processors = 1;
  /// False when compiling for hardware that is elsewhere.
  bool present = true;
};

/// One shape's sizes and memory. The spans last only as long as the call that they are passed to.
struct Frame {
  std::span<const int64_t> symbols;
  /// By position in Plan::buffers.
  std::span<void* const> buffers;
  /// Executable::workspace_bytes of scratch memory, on a 64-byte boundary.
  void* workspace = nullptr;
};

/// A segment made ready for one shape. One thread at a time uses it, and it never outlives its Executable.
class Launcher {
 public:
  virtual ~Launcher() = default;
  /// Between runs only the buffers whose role `moves_between_calls` change in `frame`.
  virtual void run(const Frame& frame, Stream stream) = 0;
};

/// A compiled segment, good for every shape in range. Its const members are called from many threads.
class Executable {
 public:
  virtual ~Executable() = default;
  virtual int64_t kernel_count(std::span<const int64_t> symbols) const = 0;
  virtual int64_t workspace_bytes(std::span<const int64_t> symbols) const = 0;
  /// Compiles nothing.
  virtual std::unique_ptr<Launcher> prepare(std::span<const int64_t> symbols) const = 0;

  /// Whether there are kernels to choose between by timing them.
  virtual bool is_tunable() const { return false; }
  /// Chooses by running on `frame`, which holds the weights and made-up inputs. Precedes any `prepare`.
  virtual void tune(const Frame& /*frame*/) {}
};

/// Marks a point in a stream's work.
class Event {
 public:
  virtual ~Event() = default;
  virtual void record(Stream stream) = 0;
  /// Holds the stream's later work back until the recorded point is reached.
  virtual void block(Stream stream) = 0;
  /// Holds this thread back until then.
  virtual void wait() = 0;
};

/// One kind of device. No member reads or changes a "current device", but for `default_index`.
class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string kind() const = 0;
  /// Zero if the driver is missing.
  virtual int device_count() = 0;
  /// The device meant by the bare kind.
  virtual int default_index() { return Device::unspecified; }
  /// Of the hardware, or of `options.arch` if that is set. Throws DeviceError, with the reason, if absent.
  virtual DeviceDescription describe(const Device& device, const CompileOptions& options) = 0;

  /// Memory on a 64-byte boundary. Release it only once the work that uses it is done.
  virtual std::shared_ptr<void> allocate(const Device& device, int64_t bytes) = 0;
  /// Host memory that kernels on the device can write.
  virtual std::shared_ptr<void> allocate_shared(const Device& device, int64_t bytes) = 0;
  /// Copies between tensors of one dtype and shape. If both are on one device of this kind they may have any
  /// strides, and the copy is queued. Otherwise one is on the host, both are contiguous, and it waits.
  virtual void copy(const Tensor& to, const Tensor& from, Stream stream) = 0;

  /// Why the device cannot compute `node`, or nothing if it can. What it refuses runs on the fallback device.
  /// To take a node is to take what it is decomposed into. Inputs, weights and copies are never asked about.
  virtual std::optional<std::string> refusal(const Node& /*node*/,
                                             const DeviceDescription& /*description*/) const {
    return std::nullopt;
  }
  /// Whether it runs SortKernel and ScatterKernel. If not, Sort and Scatter nodes count as refused.
  virtual bool sorts_and_scatters() const { return false; }
  /// Whether there is a kernel for a MatMul or Attention node. Others are decomposed.
  virtual bool has_kernel(const Node& node, const DeviceDescription& description) const = 0;
  /// Zero if there is no kernel for a Conv node, which is then decomposed. Else the kernel takes a multiple
  /// of this many channels, and the operands are padded to that.
  virtual int64_t convolution_alignment(const Node& /*node*/,
                                        const DeviceDescription& /*description*/) const {
    return 0;
  }
  /// The op::Panels width that a Conv's weights, or a MatMul's constant [K, N] operand, should be stored in.
  virtual int64_t panel_width(const Node& node, const DeviceDescription& description) const = 0;
  /// `symbols` are the graph's. May be called from several threads at once.
  virtual std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> symbols,
                                              const DeviceDescription& description,
                                              const CompileOptions& options) = 0;

  /// Null for a device whose work is done by the time `Launcher::run` returns.
  virtual std::unique_ptr<Event> make_event(const Device& /*device*/) { return nullptr; }
  /// Whether the caller is recording `stream` to replay it later.
  virtual bool is_recording(const Device& /*device*/, Stream /*stream*/) { return false; }
};

/// The back end for a kind of device. Throws DeviceError if there is none.
Backend& backend_for(const Device& device);
const std::vector<std::unique_ptr<Backend>>& backends();
/// From any thread. Throws DeviceError if its kind has a back end already. See also target/plugin.h.
void register_backend(std::unique_ptr<Backend> backend);

/// The device that a model is compiled for, and the host beside it.
struct Target {
  DeviceDescription device;
  DeviceDescription host;
  /// Takes what the device refuses, if the host is not to.
  std::optional<DeviceDescription> second = std::nullopt;

  const DeviceDescription& fallback() const { return second ? *second : host; }
  const DeviceDescription& describe(const Device& which) const {
    if (which.is_host()) return host;
    return which == device.device ? device : fallback();
  }
};

}  // namespace roost
