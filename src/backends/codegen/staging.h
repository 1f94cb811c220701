#pragma once

#include <string>
#include <vector>

#include "target/backend.h"

namespace roost::codegen {

/// A place in one of the plan's buffers, or in the workspace.
struct Address {
  static constexpr int workspace = -1;
  int buffer = workspace;
  Size byte_offset = 0;
  bool moves_between_calls = false;

  void* in(const Frame& frame) const {
    return static_cast<char*>(buffer == workspace ? frame.workspace : frame.buffers[buffer]) +
           byte_offset.evaluate(frame.symbols);
  }
};

/// Statements for each of many threads, where a formula will not do. In scope are `thread`, and `a.p<i>`
/// for each of `arguments`.
struct Routine {
  std::string name;
  std::string body;
  /// Positions in Staging::arguments.
  std::vector<int> arguments;
  Size threads;
  /// What else an `index_t` has to hold.
  std::vector<Size> sizes;
  /// 1, or 0 at a shape that does not need it.
  Size launches = 1;
};

/// Splits one Kernel into launches, which pass scratch tensors to each other through the workspace.
class Staging {
 public:
  explicit Staging(const Kernel& kernel);
  virtual ~Staging() = default;

  /// The kernel's, then the scratch tensors.
  const std::vector<Argument>& arguments() const { return arguments_; }
  const std::vector<Address>& addresses() const { return addresses_; }
  const Size& workspace_bytes() const { return workspace_bytes_; }
  DType dtype(const View& view) const { return arguments_[view.argument].dtype; }
  Address address(const View& view) const;

  /// A dense tensor in the workspace.
  View add_scratch(DType dtype, const Shape& shape);
  /// Adds a launch that makes a dense copy of the view in the workspace, as `type` if that is given.
  View add_dense_copy(const View& view, std::optional<DType> type = std::nullopt);
  /// Adds a launch of a loop over `arguments()`.
  virtual void add_loop(const LoopKernel& loop) = 0;
  virtual void add_routine(const Routine& routine) = 0;

 private:
  std::vector<Argument> arguments_;
  std::vector<Address> addresses_;
  Size workspace_bytes_ = 0;
};

}  // namespace roost::codegen
