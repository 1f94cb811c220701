#include "frontend/pt2/guards.h"

#include <algorithm>
#include <charconv>
#include <span>

#include "core/fail.h"

namespace roost::pt2 {
namespace {

using aten::Argument;

struct Operator {
  std::string_view text;
  std::string_view target;
  int precedence = 0;
};

constexpr int negation_precedence = 3;
constexpr int sign_precedence = 7;
constexpr int deepest = 100;

/// Where one starts as another does, the longer comes first.
constexpr Operator infixes[] = {
    {"or ", "operator.or_", 1},     {"and ", "operator.and_", 2}, {"==", "operator.eq", 4},
    {"!=", "operator.ne", 4},       {"<=", "operator.le", 4},     {">=", "operator.ge", 4},
    {"<", "operator.lt", 4},        {">", "operator.gt", 4},      {"+", "operator.add", 5},
    {"-", "operator.sub", 5},       {"**", "operator.pow", 8},    {"*", "operator.mul", 6},
    {"//", "operator.floordiv", 6}, {"/", "operator.truediv", 6}, {"%", "operator.mod", 6},
};
constexpr Operator functions[] = {
    {"max(", "torch.sym_max"},           {"min(", "torch.sym_min"},
    {"torch.sym_max(", "torch.sym_max"}, {"torch.sym_min(", "torch.sym_min"},
    {"math.floor(", "math.floor"},       {"math.ceil(", "math.ceil"},
    {"math.trunc(", "math.trunc"},       {"torch.sym_float(", "torch.sym_float"},
    {"float(", "torch.sym_float"},       {"torch._sym_sqrt(", "torch._sym_sqrt"},
    {"math.sqrt(", "torch._sym_sqrt"},
};

class Parser {
 public:
  Parser(std::string_view guard, const std::map<std::string, std::string>& inputs,
         std::vector<aten::Operation>& operations)
      : guard_(guard), rest_(guard), inputs_(inputs), operations_(operations) {}

  void assert_all() {
    const Argument condition = expression(0);
    if (!rest_.empty()) refuse();
    operations_.push_back({"aten._assert_scalar.default",
                           {{"self", condition}, {"assert_msg", {std::string(guard_)}}},
                           {{"", std::nullopt}},
                           "it is a guard"});
  }

 private:
  [[noreturn]] void refuse() const {
    fail<UnsupportedError>("the exported program has a guard that is not arithmetic on sizes: {:.300}",
                           guard_);
  }

  bool take(std::string_view text) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  void expect(std::string_view text) {
    if (!take(text)) refuse();
  }

  Argument emit(std::string_view target, decltype(aten::Operation::arguments) arguments) {
    const std::string name = fmt::format("guard/{}", operations_.size());
    operations_.push_back(
        {std::string(target), std::move(arguments), {{name, std::nullopt}}, "it is a guard"});
    return {aten::Reference{name}};
  }

  /// Takes the operators that bind more tightly than `precedence`.
  Argument expression(int precedence) {
    if (++depth_ > deepest) refuse();
    Argument left = operand();
    std::optional<Argument> compared;
    for (take("");;) {
      const auto* infix =
          std::ranges::find_if(infixes, [&](const Operator& o) { return rest_.starts_with(o.text); });
      if (infix == std::end(infixes) || infix->precedence <= precedence) break;
      take(infix->text);
      const bool groups_from_right = infix->text == "**";
      const Argument right = expression(infix->precedence - (groups_from_right ? 1 : 0));
      // In Python "a < b < c" compares b twice.
      const bool compares = infix->precedence == negation_precedence + 1;
      const bool is_chained = compares && compared;
      const Argument result = emit(infix->target, {{"a", is_chained ? *compared : left}, {"b", right}});
      left = is_chained ? emit("operator.and_", {{"a", left}, {"b", result}}) : result;
      compared = compares ? std::optional(right) : std::nullopt;
    }
    --depth_;
    return left;
  }

  Argument operand() {
    if (take("not ")) return emit("torch.sym_not", {{"a", expression(negation_precedence)}});
    if (take("-")) return emit("operator.neg", {{"a", expression(sign_precedence)}});
    if (take("L[")) return size();
    for (const Operator& function : functions) {
      if (!take(function.text)) continue;
      Argument value = expression(0);
      if (take(")")) return emit(function.target, {{"a", value}});
      while (take(",")) value = emit(function.target, {{"a", value}, {"b", expression(0)}});
      expect(")");
      return value;
    }
    if (!take("(")) return number();
    Argument inner = expression(0);
    expect(")");
    return inner;
  }

  Argument number() {
    int64_t whole = 0;
    double real = 0;
    const auto as_whole = std::from_chars(rest_.data(), rest_.data() + rest_.size(), whole);
    const auto as_real = std::from_chars(rest_.data(), rest_.data() + rest_.size(), real);
    if (as_real.ec != std::errc()) refuse();
    rest_.remove_prefix(as_real.ptr - rest_.data());
    return as_whole.ec == std::errc() && as_whole.ptr == as_real.ptr ? Argument{whole} : Argument{real};
  }

  /// After "L[". An input's label is the keys that lead to it, joined.
  Argument size() {
    const size_t end = rest_.find(".size()[");
    if (end == rest_.npos) refuse();
    std::string label;
    for (const char letter : rest_.substr(0, end)) {
      if (letter != '\'' && letter != ']') label += letter == '[' || letter == '.' ? '_' : letter;
    }
    auto input = inputs_.find(label);
    // The first key may be the name of **kwargs.
    if (input == inputs_.end()) input = inputs_.find(label.substr(label.find('_') + 1));
    if (input == inputs_.end()) refuse();
    rest_.remove_prefix(end);
    expect(".size()[");
    const Argument axis = number();
    expect("]");
    return emit("aten.sym_size.int", {{"self", {aten::Reference{input->second}}}, {"dim", axis}});
  }

  std::string_view guard_;
  std::string_view rest_;
  const std::map<std::string, std::string>& inputs_;
  std::vector<aten::Operation>& operations_;
  int depth_ = 0;
};

}  // namespace

void assert_guard(std::string_view guard, const std::map<std::string, std::string>& inputs,
                  std::vector<aten::Operation>& operations) {
  if (guard.find(".stride()") == guard.npos && guard.find(".storage_offset()") == guard.npos)
    Parser(guard, inputs, operations).assert_all();
}

}  // namespace roost::pt2
