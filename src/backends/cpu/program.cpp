#include "backends/cpu/program.h"

#include <algorithm>
#include <map>

#include "core/elements.h"
#include "core/factor.h"
#include "ir/operator_table.h"

namespace roost::cpu {
namespace {

using Kind = Instruction::Kind;

bool is_index(const Factor& factor) { return factor.kind == Factor::Kind::Index; }

/// Turns terms into instructions. The `int`s here are positions of instructions.
class ProgramWriter {
 public:
  ProgramWriter(const Shape& extents, const std::vector<Argument>& arguments, DType sums)
      : arguments_(arguments), sums_(sums), last_axis_(static_cast<int>(extents.size()) - 1) {
    program_.extents = extents;
  }

  Program write(const Formula& formula) && {
    for (const Term& term : formula.terms) terms_.push_back(write(term));
    for (const Store& store : formula.stores) write(store);
    return std::move(program_);
  }

 private:
  const Instruction& at(int value) const { return program_.instructions[value]; }

  int add(Instruction instruction) {
    for (int operand : instruction.operands) instruction.varies |= at(operand).varies;
    if (instruction.kind == Kind::Fold) instruction.varies = ByRow;
    instruction.moves = move_routines(instruction.dtype);
    instruction.element_bytes = element_bytes(instruction.dtype);
    program_.instructions.push_back(std::move(instruction));
    return static_cast<int>(program_.instructions.size()) - 1;
  }

  int wide(int value) {
    if (at(value).is_wide()) return value;
    if (!spreads_.contains(value)) {
      spreads_[value] = add({Kind::Spread, at(value).dtype, {value}, ByColumn});
    }
    return spreads_[value];
  }

  int map(MapRoutine routine, DType result, std::vector<int> operands) {
    if (std::ranges::any_of(operands, [&](int operand) { return at(operand).is_wide(); })) {
      for (int& operand : operands) operand = wide(operand);
    }
    return add({.kind = Kind::Map, .dtype = result, .operands = std::move(operands), .map = routine});
  }

  int map(MapOp op, DType result, const std::vector<int>& operands) {
    const int value = map(map_routine(op, at(operands.back()).dtype), result, operands);
    program_.instructions[value].is_costly = info(op).costly;
    return value;
  }

  int convert(int value, DType to) {
    const DType from = at(value).dtype;
    if (from == to) return value;
    const DType between = arithmetic_type(from) != from ? arithmetic_type(from) : arithmetic_type(to);
    if (between != from && between != to) return convert(convert(value, between), to);
    return map(convert_routine(from, to), to, {value});
  }

  int index(const Size& size) {
    const auto known = std::ranges::find(indices_, size, &std::pair<Size, int>::first);
    if (known != indices_.end()) return known->second;
    const int value = write_index(size);
    indices_.emplace_back(size, value);
    return value;
  }

  int write_index(const Size& size) {
    if (!size.contains(is_index)) return add({.kind = Kind::Parameter, .size = size});
    // Each direction's share is summed apart, so that it is computed no more often than it changes.
    std::vector<Monomial> others(size.monomials().begin(), size.monomials().end());
    const auto direction = [&](const Monomial& monomial) { return variation(to_size(monomial)); };
    std::ranges::stable_sort(others, {}, direction);
    auto split = std::ranges::find(others, direction(others.back()), direction);
    if (split == others.begin() && size.constant_term() == 0) split = others.end() - 1;
    const Size last(0, {split, others.end()});
    others.erase(split, others.end());
    if (last != size)
      return map(MapOp::Add, DType::Int64, {index({size.constant_term(), others}), index(last)});

    Monomial rest = size.monomials().front();
    const auto place = std::ranges::find_if(
        rest.factors, [](const FactorPtr& factor) { return to_size(factor).contains(is_index); });
    const FactorPtr factor = std::move(*place);
    rest.factors.erase(place);
    if (rest.factors.empty() && rest.coefficient == 1) return write_factor(*factor);
    const Size multiplier = rest.factors.empty() ? Size(rest.coefficient) : to_size(rest);
    return map(MapOp::Mul, DType::Int64, {index(to_size(factor)), index(multiplier)});
  }

  int write_factor(const Factor& factor) {
    if (is_index(factor)) {
      if (factor.id > last_axis_) return variables_.at(factor.id);
      return add({.kind = Kind::Position, .varies = variation_of_index(factor.id), .axis = factor.id});
    }
    const std::vector<int> operands = {index(factor.left), index(factor.right)};
    switch (factor.kind) {
      case Factor::Kind::FloorDiv: return map(floor_div_routine(), DType::Int64, operands);
      case Factor::Kind::Mod: return map(mod_routine(), DType::Int64, operands);
      default: return map(factor.kind == Factor::Kind::Min ? MapOp::Min : MapOp::Max, DType::Int64, operands);
    }
  }

  uint8_t variation_of_index(int id) const {
    if (id > last_axis_) return at(variables_.at(id)).varies;
    return id == last_axis_ ? ByColumn : ByRow;
  }

  uint8_t variation(const Size& size) const {
    uint8_t varies = Fixed;
    size.contains([&](const Factor& factor) {
      if (is_index(factor)) varies |= variation_of_index(factor.id);
      return false;
    });
    return varies;
  }

  /// A Load or a Store if the columns are evenly spaced, else a Gather or a Scatter. It lacks any value.
  Instruction access(int argument, const Size& offset, Kind strided, Kind scattered) {
    Instruction instruction{.dtype = arguments_[argument].dtype, .buffer = arguments_[argument].buffer};
    const std::optional<AffineForm> form = affine_in(offset, last_axis_);
    if (form && !form->stride.contains(is_index) && (variation(form->base) & ByColumn) == 0) {
      instruction.kind = strided;
      instruction.operands = {index(form->base)};
      instruction.size = form->stride;
      if (form->stride != 0) instruction.varies = ByColumn;
    } else {
      instruction.kind = scattered;
      instruction.is_costly = true;
      instruction.operands = {wide(index(offset))};
    }
    return instruction;
  }

  int load(const Term& term) {
    const int raw = add(access(term.argument, term.index, Kind::Load, Kind::Gather));
    // The caller's memory may hold any byte for true.
    const bool is_bool = at(raw).dtype == DType::Bool;
    return convert(is_bool ? map(convert_routine(DType::Bool, DType::Bool), DType::Bool, {raw}) : raw,
                   term.type);
  }

  int subscript(const Term& term, int position) {
    const int valid = map(MapOp::And, DType::Bool,
                          {map(MapOp::Le, DType::Bool, {index(0), position}),
                           map(MapOp::Lt, DType::Bool, {position, index(term.index)})});
    variables_[term.variable] = map(MapOp::Where, DType::Int64, {valid, position, index(0)});
    add({.kind = Kind::Check,
         .operands = {valid, at(valid).is_wide() ? wide(position) : position},
         .buffer = arguments_[term.argument].buffer,
         .site = term.site});
    return valid;
  }

  int write(const Term& term) {
    std::vector<int> operands;
    for (int operand : term.operands) operands.push_back(terms_[operand]);
    switch (term.kind) {
      case Term::Kind::Constant: {
        Instruction constant{Kind::Constant, term.type};
        store_element(&constant.constant, term.type, term.value);
        return add(constant);
      }
      case Term::Kind::Index: return index(term.index);
      case Term::Kind::Load: return load(term);
      case Term::Kind::Map:
        return term.op == MapOp::Cast ? convert(operands[0], term.type) : map(term.op, term.type, operands);
      case Term::Kind::Narrow: return convert(convert(operands[0], term.storage), term.type);
      case Term::Kind::Subscript: return subscript(term, operands[0]);
      case Term::Kind::Reduce:
      case Term::Kind::Scan: {
        const bool folds = term.kind == Term::Kind::Reduce;
        return add({.kind = folds ? Kind::Fold : Kind::Scan,
                    .dtype = term.type,
                    .operands = {wide(convert(operands[0], term.type))},
                    .varies = ByBoth,
                    .along_row = (folds ? fold_routine : scan_routine)(term.reduction, term.type),
                    .is_costly = !folds});
      }
      default: return convert(add({Kind::Accumulator, sums_, {}, ByBoth}), term.type);
    }
  }

  void write(const Store& store) {
    Instruction instruction = access(store.argument, store.offset, Kind::Store, Kind::Scatter);
    const int value = convert(terms_[store.term], instruction.dtype);
    instruction.operands.push_back(store.per_row ? value : wide(value));
    instruction.varies = store.per_row ? ByRow : ByBoth;
    add(instruction);
  }

  const std::vector<Argument>& arguments_;
  DType sums_;
  int last_axis_;
  Program program_;
  std::vector<int> terms_;
  std::map<int, int> variables_;
  std::map<int, int> spreads_;
  std::vector<std::pair<Size, int>> indices_;
};

}  // namespace

bool Program::has(Kind kind) const {
  return std::ranges::any_of(whole_rows, [&](int position) { return instructions[position].kind == kind; });
}

Program make_program(const Shape& extents, const Formula& formula, const std::vector<Argument>& arguments,
                     DType sums) {
  Program program = ProgramWriter(extents, arguments, sums).write(formula);
  schedule(program);
  return program;
}

}  // namespace roost::cpu
