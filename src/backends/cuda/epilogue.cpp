#include "backends/cuda/epilogue.h"

#include <fmt/core.h>

#include "backends/codegen/formula_writer.h"
#include "backends/codegen/index_code.h"

namespace roost::cuda {

std::string epilogue_code(const Formula& epilogue, const std::vector<Argument>& arguments,
                          const Shape& extents, size_t symbol_count) {
  const codegen::FormulaWriter writer(epilogue, arguments, extents);
  const auto at_place = [](bool needs_row, const std::string& statements) {
    return fmt::format(
        "{{\nconst index_t i0 = place.row, column[] = {{place.column}};\nconst bool active[] = "
        "{{place.has_column{}}};\n{}}}\n",
        needs_row ? " && place.has_row" : "", statements);
  };
  std::string members;
  std::string fetches;
  std::string body;
  for (int id = 0; id < std::ssize(epilogue.terms); ++id) {
    if (const Term& term = epilogue.terms[id]; term.kind == Term::Kind::Load) {
      members += writer.declare_fetch(id);
      // Without the row's guard, the compiler sees that all of a thread's rows share one load.
      fetches += at_place(term.index.uses_index(0), writer.fetch(id, "active[0]"));
    }
    body += writer.compute(id);
  }
  const Store& store = epilogue.stores[0];
  body += fmt::format("EACH(v, width) results[v] = t{}[0][v];\n", store.term);
  return codegen::declare_arguments(arguments, symbol_count, writer.sizes()) +
         fmt::format(
             "struct Place {{ int row, column; bool has_row, has_column; }};\n"
             "struct Epilogue {{\nstatic constexpr int width = {}, chunks = 1;\nusing Result = {};\n{}"
             "static DEVICE auto* output(const Arguments& a) {{ return a.p{}; }}\n"
             "DEVICE void fetch(const Arguments& a, Place place) {{\n{}}}\n"
             "DEVICE void apply(const Arguments& a, Place place, const float* sums, Result* results) const "
             "{}}};\n",
             epilogue_width(epilogue, arguments, extents), to_string(epilogue.terms[store.term].type),
             members, store.argument, fetches, at_place(true, body));
}

int epilogue_width(const Formula& epilogue, const std::vector<Argument>& arguments, const Shape& extents) {
  return codegen::FormulaWriter(epilogue, arguments, extents).widest_run(4);
}

int64_t epilogue_load_bytes(const Formula& epilogue, const std::vector<Argument>& arguments) {
  int64_t bytes = 0;
  for (const Term& term : epilogue.terms) {
    if (term.kind == Term::Kind::Load && term.index.uses_index(0))
      bytes += element_bytes(arguments[term.argument].dtype);
  }
  return bytes;
}

}  // namespace roost::cuda
