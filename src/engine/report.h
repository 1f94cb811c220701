#pragma once

#include "roost/report.h"
#include "runtime/program.h"
#include "target/script.h"

namespace roost {

/// Adds one of an engine's stages.
void add_to_report(Report& report, const Program& program, const std::vector<Report::Fallback>& fallbacks);
/// Adds the operators that the host runs between the stages.
void add_to_report(Report& report, const Script& script);

}  // namespace roost
