#include "roost/options.h"

#include <algorithm>
#include <array>

#include "core/fail.h"
#include "core/precision_name.h"

namespace roost {
namespace {

// In the order of Precision.
constexpr std::array<std::string_view, 5> names{"", "fp32", "tf32", "fp16", "bf16"};

}  // namespace

Precision parse_precision(std::string_view name) {
  const auto* found = std::find(names.begin() + 1, names.end(), name);
  if (found == names.end())
    fail<InputError>("the precision must be fp32, tf32, fp16 or bf16, found '{}'", name);
  return static_cast<Precision>(found - names.begin());
}

std::string to_string(Precision precision) { return std::string(names.at(static_cast<size_t>(precision))); }

}  // namespace roost
