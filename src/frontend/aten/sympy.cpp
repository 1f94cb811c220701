#include "frontend/aten/sympy.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "core/fail.h"
#include "frontend/resize.h"

namespace roost::aten {
namespace {

/// A word, with the arguments in the parentheses after it if there are any.
struct Expression {
  std::string_view head;
  std::vector<Expression> arguments;

  const Expression& operator[](size_t index) const {
    if (index >= arguments.size()) fail<FormatError>("{} in a size lacks argument {}", head, index + 1);
    return arguments[index];
  }
};

Expression read(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(", "), text.size()));
  Expression expression{text.substr(0, text.find_first_of("(),")), {}};
  text.remove_prefix(expression.head.size());
  if (!text.starts_with('(')) return expression;
  text.remove_prefix(1);
  while (!text.starts_with(')')) {
    if (text.empty()) fail<FormatError>("{} in a size lacks its closing parenthesis", expression.head);
    expression.arguments.push_back(read(text));
  }
  text.remove_prefix(1);
  return expression;
}

template <class Evaluate, class Combine>
auto fold(const Expression& expression, Evaluate evaluate, Combine combine) {
  auto result = evaluate(expression[0]);
  for (size_t i = 1; i < expression.arguments.size(); ++i) result = combine(result, evaluate(expression[i]));
  return result;
}

Size size_of(const Expression& expression, const SymbolSizes& symbols) {
  const auto size = [&](const Expression& part) { return size_of(part, symbols); };
  const std::string_view head = expression.head;
  if (int64_t number = 0; std::from_chars(head.begin(), head.end(), number).ec == std::errc()) return number;
  if (head == "Integer" || head == "Identity" || head == "ToFloat") return size(expression[0]);
  if (head == "Float" && expression[0].head.starts_with('\'') && expression[0].head.ends_with(".0'")) {
    return size({expression[0].head.substr(1), {}});
  }
  if (head == "Symbol") {
    const std::string_view quoted = expression[0].head;
    const auto found = quoted.size() < 2 ? symbols.end() : symbols.find(quoted.substr(1, quoted.size() - 2));
    if (found == symbols.end()) fail<UnsupportedError>("a size depends on the values in a tensor");
    return found->second;
  }
  if (head == "Add") return fold(expression, size, std::plus());
  if (head == "Mul") return fold(expression, size, std::multiplies());
  if (head == "Min") return fold(expression, size, roost::min);
  if (head == "Max") return fold(expression, size, roost::max);
  if (head == "FloorDiv" || head == "CleanDiv") return fold(expression, size, floor_div);
  if (head == "CeilDiv") return fold(expression, size, ceil_div);
  if (head == "Mod" || head == "PythonMod") return fold(expression, size, mod);
  if (head == "Pow" || head == "PowByNatural") return fold(expression, size, power);
  if (head == "Abs") return max(size(expression[0]), -size(expression[0]));
  if (head.ends_with("ToInt") && expression[0].head.ends_with("TrueDiv")) {
    const Size dividend = size(expression[0][0]);
    const Size divisor = size(expression[0][1]);
    const bool positive = provably_le(0, dividend) && provably_le(0, divisor);
    if (head == "CeilToInt") return ceil_div(dividend, divisor);
    if (head == "FloorToInt" || (head == "TruncToInt" && positive)) return floor_div(dividend, divisor);
  }
  if ((head == "TruncToInt" || head == "FloorToInt") && expression[0].head == "Mul" &&
      expression[0].arguments.size() == 2 && expression[0][0].head == "Float") {
    const std::string_view quoted = expression[0][0][0].head;
    double factor = -1;
    if (quoted.size() > 2) std::from_chars(quoted.begin() + 1, quoted.end() - 1, factor);
    if (const auto scaled = frontend::scaled_size(size(expression[0][1]), factor)) return *scaled;
  }
  fail<UnsupportedError>("a size is computed with {}, but only integer arithmetic is supported", head);
}

Truth truth_of(const Expression& expression, const SymbolSizes& symbols) {
  const auto truth = [&](const Expression& part) { return truth_of(part, symbols); };
  const auto size = [&](size_t index) { return size_of(expression[index], symbols); };
  const std::string_view head = expression.head;
  if (head == "true" || head == "false") return always(head == "true");
  if (head == "And") return fold(expression, truth, both);
  if (head == "Or") return fold(expression, truth, either);
  if (head == "Not") return negation(truth(expression[0]));
  if (head == "Equality") return equal(size(0), size(1));
  if (head == "Unequality") return unequal(size(0), size(1));
  if (head == "LessThan") return at_most(size(0), size(1));
  if (head == "GreaterThan") return at_most(size(1), size(0));
  if (head == "StrictLessThan") return less(size(0), size(1));
  if (head == "StrictGreaterThan") return less(size(1), size(0));
  fail<UnsupportedError>("a condition on sizes uses {}, but only comparisons are supported", head);
}

}  // namespace

bool depends_on_values(std::string_view text) { return text.find("Symbol('u") != std::string_view::npos; }

std::string symbol_name(std::string_view text) {
  const Expression expression = read(text);
  if (expression.head != "Symbol" || expression[0].head.size() < 2) return {};
  return std::string(expression[0].head.substr(1, expression[0].head.size() - 2));
}

Size parse_size(std::string_view text, const SymbolSizes& symbols) { return size_of(read(text), symbols); }

Truth parse_condition(std::string_view text, const SymbolSizes& symbols) {
  return truth_of(read(text), symbols);
}

Size power(const Size& base, const Size& exponent) {
  if (!exponent.is_constant() || exponent.constant() < 0 || exponent.constant() > 63) {
    fail<UnsupportedError>("a size is raised to the power {}, but only 0 to 63 are supported",
                           to_string(exponent));
  }
  Size result = 1;
  for (int64_t i = 0; i < exponent.constant(); ++i) result = result * base;
  return result;
}

}  // namespace roost::aten
