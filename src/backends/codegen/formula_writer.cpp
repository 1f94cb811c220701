#include "backends/codegen/formula_writer.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/codegen/index_code.h"
#include "core/text.h"
#include "ir/operator_table.h"

namespace roost::codegen {
namespace {

using Kind = Term::Kind;

constexpr std::string_view each_run = "EACH(c, chunks) ";
constexpr std::string_view each_element = "EACH(c, chunks) EACH(v, width) ";

}  // namespace

FormulaWriter::FormulaWriter(const Formula& formula, std::span<const Argument> arguments,
                             const Shape& extents, const Dialect& dialect)
    : formula_(formula),
      arguments_(arguments),
      extents_(extents),
      dialect_(dialect),
      last_axis_(static_cast<int>(extents.size()) - 1),
      variable_varies_(extents.size() + formula.terms.size()) {
  variable_varies_[last_axis_] = true;
  for (const Term& term : formula.terms) {
    const bool inherits = varies(term.index) ||
                          std::ranges::any_of(term.operands, [&](int operand) { return varies(operand); });
    varies_.push_back(term.kind == Kind::Scan || term.kind == Kind::Accumulator ||
                      (inherits && term.kind != Kind::Reduce));
    if (term.kind == Kind::Subscript) variable_varies_[term.variable] = varies_.back();
  }
}

bool FormulaWriter::varies(const Size& size) const {
  return size.contains([&](const Factor& factor) {
    return factor.kind == Factor::Kind::Index && variable_varies_[factor.id];
  });
}

bool FormulaWriter::is_contiguous(const Size& offset) const {
  const auto form = affine_in(offset, last_axis_);
  return form && form->stride == 1 && !varies(form->base);
}

std::string FormulaWriter::is_packed(const Size& offset) const {
  if (!is_contiguous(offset)) return "false";
  const Size base = offset - Size::index(last_axis_, extents_.back());
  int alignment = buffer_alignment;
  while (!is_multiple(base, alignment)) alignment /= 2;
  return fmt::format("width <= {}", alignment);
}

int FormulaWriter::widest_run(int limit) const {
  int64_t width = dialect_.moves_packs() ? limit : 1;
  const auto narrow_to = [&](int argument, const Size& offset) {
    if (is_contiguous(offset))
      width = std::min(width, buffer_alignment / element_bytes(arguments_[argument].dtype));
  };
  for (const Term& term : formula_.terms) {
    if (term.kind == Kind::Load) narrow_to(term.argument, term.index);
  }
  for (const Store& store : formula_.stores) narrow_to(store.argument, store.offset);
  while (!is_multiple(extents_.back(), width)) width /= 2;
  return static_cast<int>(width);
}

std::vector<Size> FormulaWriter::sizes() const {
  std::vector<Size> sizes = extents_;
  sizes.push_back(element_count(extents_));
  for (const Term& term : formula_.terms) sizes.push_back(term.index);
  for (const Store& store : formula_.stores) sizes.push_back(store.offset);
  return sizes;
}

std::string FormulaWriter::value(int term) const {
  return fmt::format("t{}{}", term, varies(term) ? "[c][v]" : "");
}

std::string FormulaWriter::offset(const Size& size, std::string_view column) const {
  return index_code(size, [&](int id) {
    if (id == last_axis_) return std::string(column);
    return plain_variable(id) + (variable_varies_[id] ? "[c][v]" : "");
  });
}

std::string FormulaWriter::stored_type(int argument) const {
  return storage_type(arguments_[argument].dtype);
}

std::string FormulaWriter::declare_fetch(int term) const {
  const std::string type = stored_type(formula_.terms[term].argument);
  return varies(term) ? fmt::format("RUN_OF({}) r{}[chunks];\n", type, term)
                      : fmt::format("{} r{};\n", type, term);
}

std::string FormulaWriter::fetch(int term, std::string_view guard) const {
  const Term& load = formula_.terms[term];
  if (!varies(term))
    return fmt::format("r{} = load_if({}, a.p{} + {});\n", term, guard, load.argument, offset(load.index));
  std::string singly = fmt::format("{}r{}[c].at[v] = load_if(active[c], a.p{} + {});\n", each_element, term,
                                   load.argument, offset(load.index));
  if (!dialect_.moves_packs() || !is_contiguous(load.index)) return singly;
  return fmt::format(
      "if constexpr ({}) {{ {}r{}[c] = load_if(active[c], as_pack<width>(a.p{} + {})); }}\nelse {{ {} }}\n",
      is_packed(load.index), each_run, term, load.argument, offset(load.index, "column[c]"), singly);
}

std::string FormulaWriter::expression(int id) const {
  const Term& term = formula_.terms[id];
  const std::string operands = join(term.operands, ", ", [&](int operand) { return value(operand); });
  switch (term.kind) {
    case Kind::Constant: return literal_code(term.value, term.type);
    case Kind::Index: return offset(term.index);
    case Kind::Load:
      return fmt::format("TYPED(widen, {})(r{}{})", stored_type(term.argument), id,
                         varies(id) ? "[c].at[v]" : "");
    case Kind::Map:
      if (term.op == MapOp::Cast) return fmt::format("{}({})", to_string(term.type), operands);
      return fmt::format("TYPED(op_{}, {})({})", to_string(term.op),
                         to_string(formula_.terms[term.operands.back()].type), operands);
    case Kind::Narrow:
      return fmt::format("TYPED(widen, {0})({0}({1}))", storage_type(term.storage), operands);
    case Kind::Subscript:
      return fmt::format("subscript({}, {}, {}, a.p{}, {})", operands, offset(term.index),
                         varies(id) ? "active[c]" : "true", term.argument, term.site);
    case Kind::Scan:
      return fmt::format("active[c] ? {} : {}", operands,
                         literal_code(identity(term.reduction, term.type), term.type));
    case Kind::Accumulator: return "sums[v]";
    case Kind::Reduce: break;
  }
  return {};
}

std::string FormulaWriter::compute(int id) const {
  const Term& term = formula_.terms[id];
  const std::string_view dimensions = varies(id) ? "[chunks][width]" : "";
  std::string code;
  if (term.kind == Kind::Subscript) {
    code = fmt::format("index_t i{0}{1};\n{2}i{0}{3} = is_in_range({4}, {5}) ? index_t({4}) : 0;\n",
                       term.variable, dimensions, varies(id) ? each_element : "", varies(id) ? "[c][v]" : "",
                       value(term.operands[0]), offset(term.index));
  }
  code += fmt::format("{} t{}{};\n{}{} = {};\n", to_string(term.type), id, dimensions,
                      varies(id) ? each_element : "", value(id), expression(id));
  if (term.kind == Kind::Scan) {
    code += fmt::format("{0}SCAN_ROW({4}, op_{3}, t{1}[c], carry{1}, {2});\n", each_run, id,
                        literal_code(identity(term.reduction, term.type), term.type),
                        to_string(combiner(term.reduction)), to_string(term.type));
  }
  return code;
}

std::string FormulaWriter::accumulate(int id) const {
  const Term& term = formula_.terms[id];
  return fmt::format("{0}if (active[c]) t{1} = TYPED(op_{2}, {4})(t{1}, {3});\n", each_element, id,
                     to_string(combiner(term.reduction)), value(term.operands[0]), to_string(term.type));
}

std::string FormulaWriter::write(const Store& store) const {
  const auto assign = [&](const std::string& element) {
    return fmt::format("*(a.p{} + {}) = {}({});\n", store.argument, offset(store.offset),
                       stored_type(store.argument), element);
  };
  if (store.per_row) return "if (lane == 0) " + assign(value(store.term));
  std::string move = "EACH(v, width) " + assign("run[v]");
  if (dialect_.moves_packs()) {
    move = fmt::format("if constexpr ({}) {{ store_run(a.p{} + {}, run); }}\nelse {{ {} }}\n",
                       is_packed(store.offset), store.argument, offset(store.offset, "column[c]"), move);
  }
  return fmt::format("{}if (active[c]) {{\n{} run[width];\nEACH(v, width) run[v] = {};\n{}}}\n", each_run,
                     to_string(formula_.terms[store.term].type), value(store.term), move);
}

}  // namespace roost::codegen
