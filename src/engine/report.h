#pragma once

#include "roost/report.h"
#include "runtime/program.h"

namespace roost {

Report make_report(const Program& program, const std::vector<Report::Fallback>& fallbacks);

}  // namespace roost
