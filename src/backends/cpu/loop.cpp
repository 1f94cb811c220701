#include <algorithm>
#include <numeric>

#include "backends/cpu/interpreter.h"
#include "backends/cpu/split_loop.h"

namespace roost::cpu {
namespace {

using Kind = Instruction::Kind;

/// Rows that would need more scratch memory than this are computed again in each pass.
constexpr int64_t whole_row_bytes = 4 << 20;
/// The rows of a tile that crosses memory, so that it uses whole cache lines.
constexpr int64_t crossing_rows = 32;

/// A task is a tile, or all the tiles of some rows.
class LoopStep : public Step {
 public:
  LoopStep(const Program& program, std::span<const int64_t> symbols)
      : bound_(program, symbols),
        rows_(
            std::accumulate(bound_.extents.begin(), bound_.extents.end() - 1, int64_t{1}, std::multiplies())),
        columns_(bound_.extents.back()) {
    choose_tile();
    bound_.place(layout_, tile_rows_, tile_rows_ * tile_columns_);
    // A fold or a scan takes a row's tiles in order.
    const bool is_ordered = program.has(Kind::Fold) || program.has(Kind::Scan);
    tasks_per_row_ = is_ordered || columns_ == 0 ? 1 : divide_up(columns_, tile_columns_);
  }

  Demand demand() const override {
    int64_t loops = 0;
    for (const int position : bound_.program.whole_rows) {
      const Instruction& instruction = bound_.program.instructions[position];
      if (instruction.triggers() == ByBoth) loops += instruction.is_costly ? 8 : 1;
    }
    return {.tasks = divide_up(rows_, tile_rows_) * tasks_per_row_,
            .batch = 64,
            .cycles = static_cast<double>(rows_ * (columns_ + 1) * loops) / 4,
            .scratch_bytes = layout_.bytes()};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    const Program& program = bound_.program;
    Interpreter interpreter(bound_, buffers, scratch);
    for (int64_t task = first; task < last; ++task) {
      const int64_t row = task / tasks_per_row_ * tile_rows_;
      const auto tile_at = [&](int64_t column) {
        return Tile{row, std::min(tile_rows_, rows_ - row), column,
                    std::min(tile_columns_, columns_ - column)};
      };
      if (columns_ == 0) {
        interpreter.run(program.empty_rows, tile_at(0));
      } else if (tasks_per_row_ * tile_columns_ >= columns_) {
        interpreter.run(program.whole_rows, tile_at(task % tasks_per_row_ * tile_columns_));
      } else {
        for (const Pass& pass : program.split_rows) {
          for (int64_t column = 0; column < columns_; column += tile_columns_) {
            interpreter.run(pass, tile_at(column));
          }
        }
      }
    }
  }

 private:
  /// Whether neighbouring columns of some load or store lie far apart.
  bool crosses_memory() const {
    return std::ranges::any_of(bound_.program.whole_rows, [&](int position) {
      const Kind kind = bound_.program.instructions[position].kind;
      return (kind == Kind::Load || kind == Kind::Store) && std::abs(bound_.bindings[position].size) > 4;
    });
  }

  /// Whether the program goes over a row's elements again after a fold.
  bool revisits_rows() const {
    const Program& program = bound_.program;
    return program.split_rows.size() > 1 && std::ranges::any_of(program.split_rows[1], [&](int position) {
             return program.instructions[position].is_wide();
           });
  }

  void choose_tile() {
    const int64_t least_rows = std::clamp<int64_t>(rows_, 1, crosses_memory() ? crossing_rows : 1);
    const int64_t budget = least_rows > 1 ? 2 * tile_elements : tile_elements;
    const int64_t row_bytes = columns_ * bound_.program.slot_count * 8;
    if (revisits_rows() && least_rows * row_bytes <= whole_row_bytes) {
      tile_columns_ = std::max<int64_t>(columns_, 1);
    } else {
      tile_columns_ = std::clamp<int64_t>(columns_, 1, round_up(budget / least_rows, lane_group));
    }
    tile_rows_ = std::max(least_rows, budget / tile_columns_);
    if (tile_rows_ > lane_group) tile_rows_ -= tile_rows_ % lane_group;
    tile_rows_ = std::clamp<int64_t>(rows_, 1, tile_rows_);
  }

  BoundProgram bound_;
  ScratchLayout layout_;
  int64_t rows_;
  int64_t columns_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_ = 1;
  int64_t tasks_per_row_ = 1;
};

/// The pieces of one kernel, with their tasks numbered in turn.
class PiecewiseStep : public Step {
 public:
  PiecewiseStep(const std::vector<Program>& programs, std::span<const int64_t> symbols) {
    for (const Program& program : programs) {
      const Demand piece = pieces_.emplace_back(program, symbols).demand();
      demand_ = {demand_.tasks + piece.tasks, piece.batch, demand_.cycles + piece.cycles,
                 std::max(demand_.scratch_bytes, piece.scratch_bytes)};
      ends_.push_back(demand_.tasks);
    }
  }

  Demand demand() const override { return demand_; }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const int64_t begin = i == 0 ? 0 : ends_[i - 1];
      pieces_[i].run(buffers, scratch, std::max(first, begin) - begin, std::min(last, ends_[i]) - begin);
    }
  }

 private:
  std::vector<LoopStep> pieces_;
  std::vector<int64_t> ends_;
  Demand demand_;
};

}  // namespace

StepMaker compile_kernel(const LoopKernel& kernel, const std::vector<Argument>& arguments) {
  std::vector<Program> programs;
  for (const LoopKernel& piece : split_loop(kernel)) {
    programs.push_back(make_program(piece.extents, piece.body, arguments));
  }
  return [programs = std::move(programs)](auto symbols, int /*threads*/) {
    return std::make_unique<PiecewiseStep>(programs, symbols);
  };
}

}  // namespace roost::cpu
