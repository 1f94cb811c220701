#pragma once

#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "roost/graph.h"
#include "target/kernel.h"

namespace roost {

struct Buffer {
  BufferRole role = BufferRole::Temporary;
  Device device;
  DType dtype = DType::Float32;
  Size elements;
  /// Of a weight.
  std::string name = {};

  int64_t bytes(std::span<const int64_t> symbols) const {
    return elements.evaluate(symbols) * element_bytes(dtype);
  }
};

/// Copies one whole buffer to another device.
struct TransferStep {
  int from = 0;
  int to = 0;
};

/// An op::Call with its operands and results, each of which fills a buffer.
struct BoundCall {
  struct Slot {
    /// Negative for a result that a framework need not deliver.
    int buffer = -1;
    Shape shape;
  };
  op::Call call;
  std::string source;
  std::vector<Slot> operands;
  std::vector<Slot> results;
};

/// Calls that run in order on one device: all in one framework, or all by registered kernels.
struct CallSegment {
  Device device;
  std::vector<BoundCall> calls;

  const std::string& framework() const { return calls.front().call.framework; }
};

using Step = std::variant<Segment, TransferStep, CallSegment>;

/// The buffers that each of the step's kernels, calls or copies touches, in order.
std::vector<std::vector<int>> list_accesses(const Step& step);
/// Null for a transfer.
const Device* device_of(const Step& step);

/// A temporary lies just above the highest of the buffers in `below`. That fixes an offset for every shape.
struct ArenaSlot {
  int buffer = 0;
  std::vector<int> below;
};

/// A gather that may find an index out of range.
struct FaultSite {
  std::string source;
  Size extent;
};

/// Everything that a call does, for any shape in range.
struct Plan {
  std::vector<FactorPtr> symbols;
  std::vector<Requirement> requirements;
  std::vector<TensorInfo> inputs;
  /// Those that the caller receives, then one for each entry of `updated_inputs`.
  std::vector<TensorInfo> outputs;
  std::vector<size_t> updated_inputs;

  /// The inputs, the outputs and the fault record, in that order, then the rest.
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  /// Each slot comes after those below it.
  std::vector<ArenaSlot> arena;
  /// Fault::site counts these from 1.
  std::vector<FaultSite> fault_sites;

  int fault_buffer() const { return static_cast<int>(inputs.size() + outputs.size()); }
};

/// Arena offsets and weight addresses are multiples of this, the size of a GPU's cache line.
constexpr int64_t slot_alignment = 128;

/// Never zero, so that even an empty buffer has an address of its own.
inline int64_t slot_bytes(int64_t bytes) {
  return bytes == 0 ? slot_alignment : (bytes + slot_alignment - 1) / slot_alignment * slot_alignment;
}

/// The value of each symbol at the shape to tune for.
inline std::vector<int64_t> optimal_symbols(std::span<const FactorPtr> symbols) {
  std::vector<int64_t> values;
  values.reserve(symbols.size());
  for (const FactorPtr& symbol : symbols) values.push_back(symbol->range.opt);
  return values;
}

}  // namespace roost
