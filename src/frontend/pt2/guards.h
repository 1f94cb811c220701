#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "frontend/aten/program.h"

namespace roost::pt2 {

/// Appends operations that assert a guard, which is Python such as "L['x'].size()[0] % 2 == 0". `inputs`
/// has the names of the program's inputs by their labels. A guard on strides says nothing about an engine,
/// which takes any, and is dropped.
void assert_guard(std::string_view guard, const std::map<std::string, std::string>& inputs,
                  std::vector<aten::Operation>& operations);

}  // namespace roost::pt2
