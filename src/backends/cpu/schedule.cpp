#include <algorithm>
#include <functional>

#include "backends/cpu/program.h"

namespace roost::cpu {
namespace {

using Kind = Instruction::Kind;

/// What a pass does about a fold that it needs, other than one of its goals.
enum class Folds : uint8_t { Compute, ComputeFromNothing, AreDone };

Pass needed_by(const Program& program, Folds folds, const std::function<bool(int)>& is_goal) {
  std::vector<bool> needed(program.instructions.size());
  Pass pass;
  for (int position = static_cast<int>(needed.size()) - 1; position >= 0; --position) {
    const Instruction& instruction = program.instructions[position];
    const bool is_fold = instruction.kind == Kind::Fold;
    if (!is_goal(position) && (!needed[position] || (is_fold && folds == Folds::AreDone))) continue;
    pass.push_back(position);
    if (is_fold && folds == Folds::ComputeFromNothing) continue;
    for (int operand : instruction.operands) needed[operand] = true;
  }
  std::ranges::reverse(pass);
  return pass;
}

std::vector<Pass> passes_over_split_rows(const Program& program) {
  // An instruction's stage is the length of the longest chain of folds that it waits for.
  std::vector<int> stages(program.instructions.size(), -1);
  int last_stage = 0;
  for (int position : program.whole_rows) {
    stages[position] = 0;
    for (int operand : program.instructions[position].operands) {
      const int wait = program.instructions[operand].kind == Kind::Fold ? 1 : 0;
      stages[position] = std::max(stages[position], stages[operand] + wait);
    }
    last_stage = std::max(last_stage, stages[position]);
  }
  std::vector<Pass> passes;
  for (int stage = 0; stage <= last_stage; ++stage) {
    passes.push_back(needed_by(program, Folds::AreDone, [&](int position) {
      const Instruction& instruction = program.instructions[position];
      return stages[position] == stage && (instruction.has_effect() || instruction.kind == Kind::Fold);
    }));
  }
  return passes;
}

/// Values that are computed anew for every tile share slots, so that few stay in the cache.
void assign_slots(Program& program) {
  std::vector<int> last_reader(program.instructions.size(), -1);
  for (int position : program.whole_rows) {
    for (int operand : program.instructions[position].operands) last_reader[operand] = position;
  }
  program.slots.assign(program.instructions.size(), -1);
  std::vector<int> vacant;
  for (int position : program.whole_rows) {
    const Instruction& instruction = program.instructions[position];
    if (instruction.is_wide() && !instruction.has_effect()) {
      if (instruction.varies == ByBoth && !vacant.empty()) {
        program.slots[position] = vacant.back();
        vacant.pop_back();
      } else {
        program.slots[position] = program.slot_count++;
      }
    }
    for (int operand : instruction.operands) {
      if (last_reader[operand] != position || program.instructions[operand].varies != ByBoth) continue;
      vacant.push_back(program.slots[operand]);
      last_reader[operand] = -1;
    }
  }
}

}  // namespace

void schedule(Program& program) {
  const std::vector<Instruction>& all = program.instructions;
  program.whole_rows = needed_by(program, Folds::Compute, [&](int i) { return all[i].has_effect(); });
  program.split_rows = passes_over_split_rows(program);
  // What feeds a fold need not be in bounds when there is nothing to fold.
  const auto is_row_store = [&](int i) { return all[i].kind == Kind::Store && !all[i].is_wide(); };
  const Pass stored = needed_by(program, Folds::ComputeFromNothing, is_row_store);
  program.empty_rows = needed_by(program, Folds::ComputeFromNothing, [&](int i) {
    return is_row_store(i) ||
           (all[i].kind == Kind::Check && std::ranges::binary_search(stored, all[i].operands[0]));
  });
  assign_slots(program);
}

}  // namespace roost::cpu
