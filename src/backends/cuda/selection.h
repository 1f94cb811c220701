#pragma once

#include "backends/cuda/candidates.h"

namespace roost::cuda {

/// Every kernel of a segment with its candidates, and which of those to run. Kernels whose candidates have
/// the same code, as those of a model's layers do, form a family and choose together.
class Selection {
 public:
  struct Entry {
    std::vector<Candidate> candidates;
    size_t family = 0;
    /// What the kernel writes.
    Argument result;
  };

  Selection(const Segment& segment, const BuildContext& context);

  const std::vector<Entry>& entries() const { return entries_; }
  /// By family: its first entry.
  const std::vector<size_t>& families() const { return families_; }
  /// Each once.
  std::vector<std::shared_ptr<Function>> functions() const;

  /// By family: the candidate that is best at the optimal shape.
  std::vector<size_t> preferred;

  /// By family: the preferred candidate, unless the cost model finds it much worse here than it is there.
  std::vector<size_t> choices_at(std::span<const int64_t> symbols) const;
  /// The operations of the first `count` entries.
  std::vector<const Operation*> operations(const std::vector<size_t>& choices, size_t count = SIZE_MAX) const;

 private:
  std::vector<int64_t> optimal_;
  std::vector<Entry> entries_;
  std::vector<size_t> families_;
};

/// The names or keys of a candidate's kernels.
std::string describe(const Candidate& candidate, const std::string& (Function::*property)() const);

}  // namespace roost::cuda
