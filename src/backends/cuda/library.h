#pragma once

#include <string>

#include "core/shared_library.h"

namespace roost::cuda {

/// One of NVIDIA's shared libraries.
class Library : public SharedLibrary {
 public:
  /// Looks in NVIDIA's wheels beside this package, then where the system does, then in the toolkit.
  Library(const std::string& file, const std::string& remedy);
};

}  // namespace roost::cuda
