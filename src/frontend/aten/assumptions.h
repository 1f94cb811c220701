#pragma once

#include <optional>

#include "frontend/aten/truth.h"

namespace roost::aten {

/// The part of one symbol's range in which a condition holds.
struct Stretch {
  std::string symbol;
  int64_t min;
  int64_t max;
};

/// The stretch around the symbol's traced value, which `traced` gives by label. There is none if the
/// condition ties several symbols together or comes and goes along the range, as divisibility does.
std::optional<Stretch> stretch_where(const Truth& condition,
                                     const std::function<int64_t(const std::string&)>& traced);

}  // namespace roost::aten
