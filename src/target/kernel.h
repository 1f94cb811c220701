#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "target/formula.h"

namespace roost {

enum class BufferRole : uint8_t {
  Input,      ///< The caller's memory: its address changes between calls
  Output,     ///< Likewise
  Fault,      ///< Likewise; one Fault, in memory that both the host and the device reach
  Seed,       ///< An op::Seed's value, which the runtime writes ahead of each run
  Weight,     ///< Written before the first call and never during one
  Temporary,  ///< In the arena
};

inline bool moves_between_calls(BufferRole role) {
  return role != BufferRole::Weight && role != BufferRole::Temporary;
}

/// Every buffer starts on a multiple of this many bytes on a device, and of its element size on the host.
constexpr int64_t buffer_alignment = 16;

/// A buffer that a kernel reads or writes.
struct Argument {
  /// A position in Plan::buffers.
  int buffer = 0;
  DType dtype = DType::Float32;
  BufferRole role = BufferRole::Temporary;
  Size elements;
};

/// A strided window on an argument, in elements. Strides may be zero or negative.
struct View {
  int argument = 0;
  Size offset;
  Shape shape;
  std::vector<Size> strides;
};

/// Runs `body` at every position of `extents`, which has at least one axis. Neighbouring axes are already
/// merged wherever they can be, except with a last axis that is reduced or scanned.
struct LoopKernel {
  Shape extents;
  Formula body;
};

/// op::MatMul on floats, followed by `epilogue` at each position of `extents`, which is [..., M, N].
/// The epilogue has no Reduce, Scan or Subscript, and its one store is row-major over `extents`.
struct ProductKernel {
  op::MatMul attributes;
  Shape extents;
  View a;
  /// [..., K, N]; or, with `attributes.panels`, a dense [ceil(N / width), K, width].
  View b;
  std::optional<View> bias;
  Formula epilogue;
  /// If this is set, `a` is a dense image, `b` is in panels, and each of the M rows is one window.
  /// Only a back end with a `convolution_alignment` sees such a kernel.
  std::optional<op::Conv> convolution = std::nullopt;
};

/// op::Attention. The output is dense and has q's dtype.
struct AttentionKernel {
  op::Attention attributes;
  View q;
  View k;
  View v;
  std::optional<View> mask;
  int output = 0;
};

/// op::Sort of dense [rows, length] keys, which are Float32, Float64 or Int64. The `int`s are arguments.
struct SortKernel {
  bool descending = false;
  Size rows;
  Size length;
  int keys = 0;
  int output = 0;
};

/// op::Scatter of dense tensors: row i of `updates` [count, columns] goes to row targets[i] of `data`
/// [places, columns], in order, or nowhere if that is -1. With a fold they are Float32, Float64 or Int64.
struct ScatterKernel {
  std::optional<ReduceOp> fold;
  Size places;
  Size count;
  Size columns;
  int data = 0;
  int updates = 0;
  int targets = 0;
  int output = 0;
};

struct Kernel {
  std::variant<LoopKernel, ProductKernel, AttentionKernel, SortKernel, ScatterKernel> work;
  std::vector<Argument> arguments;
  /// The model's operators that it computes, each once.
  std::vector<std::string> sources;
};

/// Kernels that run in order on one device. Any of their sizes may be zero in a call.
struct Segment {
  Device device;
  std::vector<Kernel> kernels;
};

}  // namespace roost
