#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "frontend/term.h"

namespace roost::frontend {

/// Brings a graph's values into one of its bodies.
class Captures {
 public:
  /// The operands go on after the inputs that `body` has already. Null stands for the graph itself.
  explicit Captures(GraphBuilder* body) : body_(body) {}

  /// What comes from weights and constants alone is made again, so that the body can prepare it ahead of any
  /// call. Anything else becomes an operand. Null stays null.
  Value operator()(Value outer);
  const std::vector<Value>& operands() const { return operands_; }

 private:
  GraphBuilder* body_;
  std::map<Value, Value> captured_;
  std::vector<Value> operands_;
};

struct Iterated {
  std::vector<Value> state;
  /// One from each step, or at the end those of all steps along a new first axis.
  std::vector<Value> emitted = {};
};

/// `trip` is an Int64 of rank 0 in the builder that the step has to use. Other values come through `capture`.
using IterationStep =
    std::function<Iterated(const Term& trip, const std::vector<Value>& state, Captures& capture)>;

/// Takes `count` steps, each of which keeps the state's types: in line if they are few, else in a loop.
Iterated iterate(GraphBuilder& builder, const Size& count, std::vector<Value> state,
                 const IterationStep& step);

}  // namespace roost::frontend
