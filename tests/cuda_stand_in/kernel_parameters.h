#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

namespace stand_in {

/// For each kernel of a cubin, the bytes of each of its parameters.
std::map<std::string, std::vector<size_t>> read_parameter_sizes(const void* cubin);

}  // namespace stand_in
