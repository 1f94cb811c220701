#pragma once

#include <map>
#include <vector>

#include "passes/fusion/index_map.h"
#include "target/plan.h"

namespace roost {

/// Builds one kernel's arguments and formula from the nodes that it computes.
class KernelBuilder {
 public:
  /// `buffers` gives the buffer of each stored node by id, and -1 for the others. `root` is computed even
  /// though it is stored. `axes` is the rank of the kernel's loop.
  KernelBuilder(Plan& plan, const std::vector<int>& buffers, Value root, int axes);

  /// The position in Kernel::arguments of one of the plan's buffers.
  int argument(int buffer) { return argument(buffer, plan_.buffers[buffer].dtype); }
  /// An operand that is read in place.
  View view(Value operand, Value base);
  /// Reduce and Scan nodes read their operand at this position.
  void set_row_position(Coordinates position) { row_position_ = std::move(position); }
  /// Gives the offset of a position in `shape`, which algebra might not recover from its coordinates.
  void set_offset(Shape shape, Coordinates position, Size offset) {
    known_offset_ = {std::move(shape), std::move(position), std::move(offset)};
  }
  void note_source(Value node);

  /// Adds what it takes to write `value`'s element at `position` to `buffer`.
  void store(Value value, const Coordinates& position, int buffer, const Size& offset, bool per_row = false);
  Formula take_formula() { return std::move(formula_); }
  Kernel finish(decltype(Kernel::work) work) &&;

 private:
  int argument(int buffer, DType read_as);
  int load(int buffer, Value node, const Coordinates& position);
  int element(Value node, const Coordinates& position);
  int compute(Value node, const Coordinates& position);
  int compute_map(Value node, const Coordinates& position);
  int compute_concat(Value node, const Coordinates& position);
  int compute_gather(Value node, const Coordinates& position);
  int compute_fold(Value node, Term::Kind kind, ReduceOp op);

  int add(Term term);
  int add_indexed(Term term);
  int add_map(MapOp op, DType type, std::vector<int> operands);
  int narrow(int term, DType storage);

  Plan& plan_;
  const std::vector<int>& buffers_;
  Value root_;
  int next_variable_;
  Coordinates row_position_;
  struct {
    Shape shape;
    Coordinates position;
    Size offset;
  } known_offset_;
  Kernel kernel_;
  Formula formula_;
  std::vector<int> subscripts_;
  std::multimap<Value, std::pair<Coordinates, int>> known_;
};

}  // namespace roost
