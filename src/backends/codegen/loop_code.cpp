#include "backends/codegen/loop_code.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "backends/codegen/formula_writer.h"
#include "backends/codegen/index_code.h"
#include "core/text.h"
#include "ir/operator_table.h"

namespace roost::codegen {
namespace {

using Kind = Term::Kind;

/// How threads share the work.
struct Tiling {
  int width = 1;
  int chunks = 1;
  /// The threads that share a row which is reduced or scanned.
  int row_threads = 1;
  int block_threads = 128;
  /// The row does not fit in registers, so each pass over it computes its terms afresh.
  bool streams = false;
};

Tiling tile_rows(const Shape& extents, int width, std::span<const int64_t> optimal, int most_threads) {
  constexpr int64_t elements_per_thread = 32;
  const int64_t most_resident_threads = std::min(256, most_threads);
  const int64_t longest = std::max<int64_t>(extents.back().upper_bound(), 1);
  const int64_t usual = std::max<int64_t>(extents.back().evaluate(optimal), 1);
  const auto threads_for = [&](int64_t length, int64_t limit) {
    const int64_t runs = (length + width - 1) / width;
    const int64_t wanted =
        std::max(std::min<int64_t>(runs, 32), (length + elements_per_thread - 1) / elements_per_thread);
    return static_cast<int>(std::bit_ceil(static_cast<uint64_t>(std::min(wanted, limit))));
  };
  Tiling tiling{width};
  tiling.streams = longest > elements_per_thread * most_resident_threads;
  tiling.row_threads = tiling.streams ? threads_for(std::max<int64_t>(usual, 4096), most_threads)
                                      : threads_for(longest, most_resident_threads);
  const int64_t span = int64_t{tiling.row_threads} * width;
  tiling.chunks = tiling.streams ? 4 : static_cast<int>((longest + span - 1) / span);
  // Few rows get a block each, to reach as many multiprocessors as they can.
  const bool many_rows = element_count(extents).evaluate(optimal) / usual * tiling.row_threads >= 32768;
  tiling.block_threads = std::max(tiling.row_threads, std::min(many_rows ? 128 : 32, most_threads));
  return tiling;
}

/// Writes a kernel's body as passes over the row, each of which ends in the reductions that the next needs.
class BodyWriter {
 public:
  BodyWriter(const Formula& formula, const FormulaWriter& writer, std::span<const Argument> arguments,
             bool streams)
      : terms_(formula.terms),
        stores_(formula.stores),
        writer_(writer),
        arguments_(arguments),
        streams_(streams),
        passes_(terms_.size()),
        fetched_(terms_.size()),
        computed_(terms_.size()) {
    for (size_t id = 0; id < terms_.size(); ++id) {
      for (const int operand : terms_[id].operands) passes_[id] = std::max(passes_[id], passes_[operand]);
      if (terms_[id].kind == Kind::Reduce) ++passes_[id];
    }
  }

  std::string write() && {
    if (!streams_) code_ += "COLUMNS(0);\n";
    // Weights may be read while the kernel before this one is still running.
    fetch_where([&](const Term& load) { return arguments_[load.argument].role == BufferRole::Weight; });
    code_ += "release_successor();\nawait_predecessor();\n";
    fetch_where([](const Term&) { return true; });
    const int last = *std::ranges::max_element(passes_);
    for (int pass = 0; pass <= last; ++pass) write_pass(pass, pass == last);
    return std::move(code_);
  }

 private:
  template <class Predicate>
  void fetch_where(Predicate wanted) {
    for (int id = 0; id < std::ssize(terms_); ++id) {
      const Term& term = terms_[id];
      if (term.kind == Kind::Load && term.operands.empty() && !(streams_ && writer_.varies(id)) &&
          wanted(term))
        fetch(id);
    }
  }

  void fetch(int id) {
    if (!fetched_[id]) code_ += writer_.declare_fetch(id) + writer_.fetch(id);
    fetched_[id] = true;
  }

  /// Also computes what the term needs.
  void compute(int id) {
    if (computed_[id]) return;
    for (const int operand : terms_[id].operands) compute(operand);
    if (terms_[id].kind == Kind::Load) fetch(id);
    code_ += writer_.compute(id);
    computed_[id] = true;
  }

  std::string start_fold(int id, std::string_view name) const {
    const Term& term = terms_[id];
    return fmt::format("{} {}{} = {};\n", to_string(term.type), name, id,
                       literal_code(identity(term.reduction, term.type), term.type));
  }

  void write_pass(int pass, bool is_last) {
    std::vector<int> reductions;
    for (int id = 0; id < std::ssize(terms_); ++id) {
      const Kind kind = terms_[id].kind;
      if (kind == Kind::Reduce && passes_[id] == pass + 1) {
        reductions.push_back(id);
        code_ += start_fold(id, "t");
      } else if (passes_[id] == pass && !writer_.varies(id)) {
        compute(id);
      }
    }

    const bool stores_row = is_last && !std::ranges::all_of(stores_, &Store::per_row);
    if (stores_row || !reductions.empty()) write_columns(pass, reductions, stores_row);
    for (const int id : reductions) {
      code_ += fmt::format("REDUCE_ROW({}, op_{}, t{});\n", to_string(terms_[id].type),
                           to_string(combiner(terms_[id].reduction)), id);
      computed_[id] = true;
    }
    for (const Store& store : stores_) {
      if (is_last && store.per_row) code_ += writer_.write(store);
    }
  }

  void write_columns(int pass, const std::vector<int>& reductions, bool stores_row) {
    code_ += streams_ ? "{\n" : "";
    for (int id = 0; id < std::ssize(terms_); ++id) {
      if (terms_[id].kind == Kind::Scan && (streams_ || pass == 0)) code_ += start_fold(id, "carry");
      if (streams_ && writer_.varies(id)) fetched_[id] = computed_[id] = false;
    }
    if (streams_)
      code_ +=
          "for (index_t first = 0; first < length; first += chunks * row_threads * width) "
          "{\nCOLUMNS(first);\n";
    for (const int id : reductions) {
      compute(terms_[id].operands[0]);
      code_ += writer_.accumulate(id);
    }
    for (const Store& store : stores_) {
      if (!stores_row || store.per_row) continue;
      compute(store.term);
      code_ += writer_.write(store);
    }
    code_ += streams_ ? "}\n}\n" : "";
  }

  const std::vector<Term>& terms_;
  const std::vector<Store>& stores_;
  const FormulaWriter& writer_;
  std::span<const Argument> arguments_;
  bool streams_;
  /// By term: the first pass that can know it.
  std::vector<int> passes_;
  std::vector<bool> fetched_;
  std::vector<bool> computed_;
  std::string code_;
};

// A head opens the kernel, and defines `a`, `index_t`, `thread` and the tiling's constants.

std::string cuda_head(std::span<const Argument> arguments, size_t symbol_count, std::span<const Size> sizes,
                      const Tiling& tiling) {
  return declare_arguments(arguments, symbol_count, sizes) +
         fmt::format(
             "#include \"rows.cuh\"\n"
             "constexpr int width = {0}, chunks = {1}, row_threads = {2};\n"
             "extern \"C\" __global__ void __launch_bounds__({3}) KERNEL_NAME(const Arguments a) {{\n"
             "const index_t thread = index_t(blockIdx.x) * {3} + threadIdx.x;\n",
             tiling.width, tiling.chunks, tiling.row_threads, tiling.block_threads);
}

/// Kernels share a program, so all of a kernel's names are its own.
std::string opencl_head(std::span<const Argument> arguments, size_t symbol_count, std::span<const Size> sizes,
                        const Tiling& tiling) {
  std::vector<std::string> parameters;
  std::string members;
  for (size_t i = 0; i < arguments.size(); ++i) {
    parameters.push_back(fmt::format("GLOBAL char* buffer{0}, int64 offset{0}", i));
    members += fmt::format("(GLOBAL {1}*)(buffer{0} + offset{0}), ", i, storage_type(arguments[i].dtype));
  }
  for (size_t i = 0; i < symbol_count; ++i) {
    parameters.push_back(fmt::format("int64 s{}", i));
    members += fmt::format("s{}, ", i);
  }
  return fmt::format(
      "#undef INDEX_TYPE\n#define INDEX_TYPE {0}\n"
      "__kernel __attribute__((reqd_work_group_size({1}, 1, 1))) void KERNEL_NAME({2}) {{\n"
      "typedef {0} index_t;\n"
      "enum {{ width = {3}, chunks = {4}, row_threads = {5} }};\n"
      "ROW_MEMORY({6});\n"
      "const struct {{\n{7}}} a = {{{8}}};\n"
      "const index_t thread = get_global_id(0);\n",
      index_type(arguments, sizes), tiling.block_threads, join(parameters, ", "), tiling.width, tiling.chunks,
      tiling.row_threads, tiling.block_threads, argument_members(arguments, symbol_count), members);
}

}  // namespace

LoopCode generate_loop(const LoopKernel& loop, std::span<const Argument> arguments,
                       std::span<const int64_t> optimal, const Dialect& dialect) {
  const Shape& extents = loop.extents;
  const FormulaWriter writer(loop.body, arguments, extents, dialect);
  const bool folds = std::ranges::any_of(
      loop.body.terms, [](const Term& term) { return term.kind == Kind::Reduce || term.kind == Kind::Scan; });
  const int width = writer.widest_run(8);
  const Tiling tiling = folds ? tile_rows(extents, width, optimal, dialect.most_threads)
                              : Tiling{.width = width, .block_threads = std::min(128, dialect.most_threads)};

  const Size rows = element_count(std::span(extents).first(extents.size() - 1));
  const Size lanes = folds ? tiling.row_threads : floor_div(extents.back(), width);
  std::vector<Size> sizes = writer.sizes();
  sizes.push_back(rows * lanes);
  const auto head = dialect.language == Dialect::Language::Cuda ? cuda_head : opencl_head;
  std::string code = head(arguments, optimal.size(), sizes, tiling);
  code += fmt::format(
      "const index_t length = {}, lanes = {}, lane = ON_INDICES(modulo)(thread, lanes);\n"
      "// Spare threads repeat the last row, so that every thread reaches every barrier.\n"
      "index_t row = ON_INDICES(op_min)(ON_INDICES(quotient)(thread, lanes), {} - 1);\n",
      index_code(extents.back()), index_code(lanes), index_code(rows));
  for (size_t axis = extents.size() - 1; axis-- > 1;) {
    code += fmt::format(
        "const index_t i{0} = ON_INDICES(modulo)(row, {1});\nrow = ON_INDICES(quotient)(row, {1});\n", axis,
        index_code(extents[axis]));
  }
  if (extents.size() > 1) code += "const index_t i0 = row;\n";
  code += BodyWriter(loop.body, writer, arguments, tiling.streams).write() + "}\n";
  return {std::move(code), ceil_div(rows * lanes, tiling.block_threads), tiling.block_threads, folds};
}

LoopCode generate_routine(const Routine& routine, std::span<const Argument> arguments, size_t symbol_count,
                          const Dialect& dialect) {
  const Tiling tiling{.block_threads = std::min(128, dialect.most_threads)};
  std::vector<Argument> own;
  own.reserve(routine.arguments.size());
  for (const int argument : routine.arguments) own.push_back(arguments[argument]);
  std::vector<Size> sizes = routine.sizes;
  sizes.push_back(routine.threads);
  const auto head = dialect.language == Dialect::Language::Cuda ? cuda_head : opencl_head;
  return {fmt::format("{}release_successor();\nawait_predecessor();\nif (thread >= {}) return;\n{}}}\n",
                      head(own, symbol_count, sizes, tiling), index_code(routine.threads), routine.body),
          ceil_div(routine.threads, tiling.block_threads) * routine.launches, tiling.block_threads};
}

}  // namespace roost::codegen
