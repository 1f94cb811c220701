#include "backends/codegen/ordering.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/codegen/index_code.h"
#include "ir/operator_table.h"

namespace roost::codegen {
namespace {

/// How many runs a pass merges. The first pass starts from single elements, which share cache lines.
constexpr int64_t first_ways = 64;
constexpr int64_t later_ways = 4;
constexpr int64_t longest_row = int64_t{1} << 40;

/// The arguments that one pass leaves for the next. With the run length among them, the later passes share
/// one compiled kernel.
struct Runs {
  int keys;
  int positions;
  int run_length;
};

std::string precedes(bool descending, std::string_view x, std::string_view y) {
  return fmt::format("({0} < {1} || ({0} == {0} && {1} != {1}))", descending ? y : x, descending ? x : y);
}

// p0: the output. p1 to p3: the Runs to write. p4: the keys, then in a later pass the rest of their Runs.
std::string merge_code(const SortKernel& sort, DType dtype, bool is_first) {
  return fmt::format(
      "const index_t length = {length}, run = {run}, merged = run * {ways};\n"
      "const index_t at = ON_INDICES(modulo)(thread, length), row = thread - at;\n"
      "const index_t first = at - ON_INDICES(modulo)(at, merged);\n"
      "const index_t end = ON_INDICES(op_min)(first + merged, length);\n"
      "const {type} key = a.p4[thread];\n"
      "index_t rank = row + first;\n"
      "for (index_t start = first; start < end; start += run) {{\n"
      "  index_t low = start, high = ON_INDICES(op_min)(start + run, end);\n"
      "  if (low <= at && at < high) low = high = at;\n"
      "  while (low < high) {{\n"
      "    const index_t middle = low + ((high - low) >> 1);\n"
      "    const {type} other = a.p4[row + middle];\n"
      "    if (start < at ? !{key_first} : {other_first}) low = middle + 1; else high = middle;\n"
      "  }}\n"
      "  rank += low - start;\n"
      "}}\n"
      "if (merged >= length) {{\n"
      "  a.p0[rank] = {position};\n"
      "}} else {{\n"
      "  a.p1[rank] = key;\n"
      "  a.p2[rank] = {position};\n"
      "  if (thread == 0) a.p3[0] = merged;\n"
      "}}\n",
      fmt::arg("length", index_code(sort.length)), fmt::arg("run", is_first ? "1" : "index_t(a.p6[0])"),
      fmt::arg("ways", is_first ? first_ways : later_ways), fmt::arg("type", storage_type(dtype)),
      fmt::arg("key_first", precedes(sort.descending, "key", "other")),
      fmt::arg("other_first", precedes(sort.descending, "other", "key")),
      fmt::arg("position", is_first ? "at" : "a.p5[thread]"));
}

// p0: the output. p1: the data. p2: the updates. p3: the targets. p4: their order.
std::string placing_code(const ScatterKernel& scatter, DType dtype) {
  const std::string search = fmt::format(
      "const index_t columns = {}, count = {};\n"
      "const index_t place = ON_INDICES(quotient)(thread, columns), column = thread - place * columns;\n"
      "index_t low = 0, high = count;\n"
      "while (low < high) {{\n"
      "  const index_t middle = low + ((high - low) >> 1);\n"
      "  if (a.p3[a.p4[middle]] {} place) low = middle + 1; else high = middle;\n"
      "}}\n",
      index_code(scatter.columns), index_code(scatter.count), scatter.fold ? "<" : "<=");
  if (!scatter.fold) {
    return search +
           "const bool is_hit = low > 0 && a.p3[a.p4[low - 1]] == place;\n"
           "a.p0[thread] = is_hit ? a.p2[a.p4[low - 1] * columns + column] : a.p1[thread];\n";
  }
  return search + fmt::format(
                      "{0} value = a.p1[thread];\n"
                      "for (; low < count && a.p3[a.p4[low]] == place; ++low)\n"
                      "  value = TYPED(op_{1}, {0})(value, a.p2[a.p4[low] * columns + column]);\n"
                      "a.p0[thread] = value;\n",
                      to_string(dtype), to_string(combiner(*scatter.fold)));
}

}  // namespace

void stage_sort(const SortKernel& sort, Staging& staging) {
  const DType dtype = staging.arguments()[sort.keys].dtype;
  const Size elements = sort.rows * sort.length;
  const int64_t longest = std::min(sort.length.upper_bound(), longest_row);
  const auto add_runs = [&] {
    const Shape shape{longest > first_ways ? elements : 1};
    return Runs{staging.add_scratch(dtype, shape).argument, staging.add_scratch(DType::Int64, shape).argument,
                staging.add_scratch(DType::Int64, {1}).argument};
  };
  Runs from = add_runs();
  Runs to = add_runs();
  Routine pass{"sort",
               merge_code(sort, dtype, true),
               {sort.output, from.keys, from.positions, from.run_length, sort.keys},
               elements,
               {sort.length * (later_ways + 1) + first_ways}};
  staging.add_routine(pass);
  pass.body = merge_code(sort, dtype, false);
  for (int64_t run = first_ways; run < longest; run *= later_ways) {
    pass.arguments = {sort.output, to.keys,        to.positions,   to.run_length,
                      from.keys,   from.positions, from.run_length};
    pass.launches = min(1, max(0, sort.length - run));
    staging.add_routine(pass);
    std::swap(from, to);
  }
}

void stage_scatter(const ScatterKernel& scatter, Staging& staging) {
  const int order = staging.add_scratch(DType::Int64, {scatter.count}).argument;
  stage_sort({false, 1, scatter.count, scatter.targets, order}, staging);
  staging.add_routine({"scatter",
                       placing_code(scatter, staging.arguments()[scatter.output].dtype),
                       {scatter.output, scatter.data, scatter.updates, scatter.targets, order},
                       scatter.places * scatter.columns,
                       {scatter.count, scatter.columns}});
}

}  // namespace roost::codegen
