#pragma once

#include <string>

#define ROOST_TEXT(name) #name
/// Declares a member that points at the function `name` of `library`. NVIDIA's headers rename many functions
/// by macro, so the name is expanded before it is quoted.
#define ROOST_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(ROOST_TEXT(name)))

namespace roost::cuda {

/// One of NVIDIA's shared libraries, opened at first use and never closed.
class Library {
 public:
  /// Takes a copy that is already loaded, else one from NVIDIA's wheels beside this package, else the
  /// system's or the toolkit's. Throws DeviceError, ending in `remedy`, if there is none.
  Library(const std::string& file, const std::string& remedy);
  void* find(const char* function) const;

 private:
  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace roost::cuda
