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
                             const Shape& extents)
    : formula_(formula),
      arguments_(arguments),
      extents_(extents),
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
  int64_t width = limit;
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

std::string FormulaWriter::declare_fetch(int term) const {
  const std::string pointee = fmt::format("Pointee<decltype(Arguments::p{})>", formula_.terms[term].argument);
  return varies(term) ? fmt::format("Pack<{}, width> r{}[chunks];\n", pointee, term)
                      : fmt::format("{} r{};\n", pointee, term);
}

std::string FormulaWriter::fetch(int term, std::string_view guard) const {
  const Term& load = formula_.terms[term];
  if (!varies(term))
    return fmt::format("r{} = load_if({}, a.p{} + {});\n", term, guard, load.argument, offset(load.index));
  return fmt::format(
      "if constexpr ({0}) {{ {1}r{2}[c] = load_if(active[c], as_pack<width>(a.p{3} + {4})); }}\n"
      "else {{ {5}r{2}[c].at[v] = load_if(active[c], a.p{3} + {6}); }}\n",
      is_packed(load.index), each_run, term, load.argument,
      is_contiguous(load.index) ? offset(load.index, "column[c]") : "0", each_element, offset(load.index));
}

std::string FormulaWriter::expression(int id) const {
  const Term& term = formula_.terms[id];
  const std::string operands = join(term.operands, ", ", [&](int operand) { return value(operand); });
  switch (term.kind) {
    case Kind::Constant: return literal_code(term.value, term.type);
    case Kind::Index: return offset(term.index);
    case Kind::Load: return fmt::format("widen(r{}{})", id, varies(id) ? "[c].at[v]" : "");
    case Kind::Map:
      return fmt::format("{}({})", term.op == MapOp::Cast ? to_string(term.type) : "op_" + to_string(term.op),
                         operands);
    case Kind::Narrow: return fmt::format("widen({}({}))", to_string(term.storage), operands);
    case Kind::Subscript:
      return fmt::format("subscript(i{}{}, {}, {}, {}, a.p{}, {})", term.variable, varies(id) ? "[c][v]" : "",
                         operands, offset(term.index), varies(id) ? "active[c]" : "true", term.argument,
                         term.site);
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
  std::string code =
      term.kind == Kind::Subscript ? fmt::format("index_t i{}{};\n", term.variable, dimensions) : "";
  code += fmt::format("{} t{}{};\n{}{} = {};\n", to_string(term.type), id, dimensions,
                      varies(id) ? each_element : "", value(id), expression(id));
  if (term.kind == Kind::Scan) {
    code += fmt::format("{0}scan_row<row_threads>(t{1}[c], carry{1}, {2}, FOLD(op_{3}));\n", each_run, id,
                        literal_code(identity(term.reduction, term.type), term.type),
                        to_string(combiner(term.reduction)));
  }
  return code;
}

std::string FormulaWriter::accumulate(int id) const {
  const Term& term = formula_.terms[id];
  return fmt::format("{0}if (active[c]) t{1} = op_{2}(t{1}, {3});\n", each_element, id,
                     to_string(combiner(term.reduction)), value(term.operands[0]));
}

std::string FormulaWriter::write(const Store& store) const {
  if (store.per_row)
    return fmt::format("if (lane == 0) store(a.p{} + {}, {});\n", store.argument, offset(store.offset),
                       value(store.term));
  return fmt::format(
      "{0}if (active[c]) {{\n"
      "  {1} run[width];\n"
      "  EACH(v, width) run[v] = {2};\n"
      "  if constexpr ({3}) {{ store_run(a.p{4} + {5}, run); }}\n"
      "  else {{ EACH(v, width) store(a.p{4} + {6}, run[v]); }}\n"
      "}}\n",
      each_run, to_string(formula_.terms[store.term].type), value(store.term), is_packed(store.offset),
      store.argument, offset(store.offset, "column[c]"), offset(store.offset));
}

}  // namespace roost::codegen
