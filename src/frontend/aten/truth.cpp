#include "frontend/aten/truth.h"

namespace roost::aten {
namespace {

Size is_at_most(const Size& a, const Size& b) {
  if (provably_le(a, b)) return 1;
  if (provably_le(b + 1, a)) return 0;
  return min(1, max(0, b - a + 1));
}

Size is_equal(const Size& a, const Size& b) { return is_at_most(a, b) * is_at_most(b, a); }

std::string describe(const Size& a, const char* relation, const Size& b) {
  return to_string(a) + relation + to_string(b);
}

}  // namespace

Truth meets(const Requirement& requirement) {
  if (requirement.test == Requirement::Test::NonNegative) return at_most(0, requirement.amount);
  return (requirement.test == Requirement::Test::Zero ? equal : unequal)(requirement.amount, 0);
}

Truth always(bool value) { return {value ? 1 : 0, value ? "true" : "false"}; }
Truth equal(const Size& a, const Size& b) { return {is_equal(a, b), describe(a, " == ", b)}; }
Truth unequal(const Size& a, const Size& b) { return {1 - is_equal(a, b), describe(a, " != ", b)}; }
Truth less(const Size& a, const Size& b) { return {1 - is_at_most(b, a), describe(a, " < ", b)}; }
Truth at_most(const Size& a, const Size& b) { return {is_at_most(a, b), describe(a, " <= ", b)}; }
Truth both(const Truth& a, const Truth& b) { return {min(a.value, b.value), a.text + " and " + b.text}; }
Truth either(const Truth& a, const Truth& b) {
  return {max(a.value, b.value), "(" + a.text + " or " + b.text + ")"};
}
Truth negation(const Truth& a) { return {1 - a.value, "not (" + a.text + ")"}; }

}  // namespace roost::aten
