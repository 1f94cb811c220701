#pragma once

#include <string>

#include "roost/graph.h"

namespace roost::aten {

/// A condition on sizes, held as a size that is 1 where it is true and 0 where it is false.
struct Truth {
  Size value;
  /// The condition as a person would write it.
  std::string text;

  bool is_proven() const { return value.lower_bound() > 0; }
  Requirement requirement() const { return {value, Requirement::Test::NonZero, text}; }
};

Truth meets(const Requirement& requirement);
Truth always(bool value);
Truth equal(const Size& a, const Size& b);
Truth unequal(const Size& a, const Size& b);
Truth less(const Size& a, const Size& b);
Truth at_most(const Size& a, const Size& b);
Truth both(const Truth& a, const Truth& b);
Truth either(const Truth& a, const Truth& b);
Truth negation(const Truth& a);

}  // namespace roost::aten
