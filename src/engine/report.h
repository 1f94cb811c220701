#pragma once

#include "roost/report.h"
#include "runtime/program.h"

namespace roost {

Report make_report(const Program& program);

}  // namespace roost
