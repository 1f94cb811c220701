#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "roost/weights.h"
#include "runtime/program.h"
#include "target/weight_program.h"

namespace roost {

/// The memory of all of an engine's Weight buffers, and what fills it. Addresses never change once they
/// exist. It is for one thread at a time, but for the const members.
class WeightStore {
 public:
  /// By weight; null for one that stays as it is.
  using Changes = std::vector<const WeightSource*>;
  /// Runs its argument while no call is reading the weights.
  using Exclusion = std::function<void(const std::function<void()>&)>;

  /// `kernels` are the program's graphs, compiled. Values must fit `precision`'s type where they take it.
  WeightStore(WeightProgram program, std::vector<std::unique_ptr<Program>> kernels, Precision precision,
              int threads);

  const WeightProgram& program() const { return program_; }
  bool has_value(size_t weight) const { return is_filled_[weight]; }
  std::vector<std::string> missing() const;

  /// Takes sources of the right shapes and dtypes, and allocates the first time. All or nothing. What had a
  /// value is written last, within `exclusively`, which is always called once.
  void update(const Changes& changes, const Exclusion& exclusively);
  /// Makes the changed weights missing again.
  void forget(const Changes& changes);

  /// By buffer; null for a buffer that is not a weight.
  std::vector<void*> addresses(const Plan& plan) const;
  /// A weight's canonical value, in new row-major memory.
  Tensor read(size_t weight, const Device& device) const;

 private:
  friend class WeightUpdate;

  void allocate();
  /// For origins whose slots nobody reads yet: a batch at a time, so that little is held beside the store.
  void fill(std::vector<size_t> origins, const Changes& changes);
  /// The canonical value, on the device that holds it. It may be the store's own memory.
  Tensor view(size_t weight) const;
  void* address_of(const WeightProgram::Piece& piece) const;

  WeightProgram program_;
  std::vector<std::unique_ptr<Program>> kernels_;
  Precision precision_;
  int threads_;
  std::vector<std::shared_ptr<void>> memory_;
  /// By slot.
  std::vector<char*> addresses_;
  /// By origin.
  std::vector<bool> is_filled_;
};

[[noreturn]] void fail_overflow(const WeightProgram::Origin& origin, DType dtype);

}  // namespace roost
