#pragma once

#include <string>
#include <vector>

#define ROOST_TEXT(name) #name
/// Declares a member that points at the function `name` of `library`. Headers may rename a function
/// by macro, so the name is expanded before it is quoted.
#define ROOST_IMPORT(name) \
  decltype(&::name) name = reinterpret_cast<decltype(&::name)>(library.find(ROOST_TEXT(name)))

namespace roost {

/// A library that Roost can do without, opened at first use and never closed.
class SharedLibrary {
 public:
  /// Takes a copy that is already loaded, else the first in `folders`, where an empty name stands for the
  /// system's search. Throws DeviceError, ending in `remedy`, if there is none.
  SharedLibrary(std::string file, std::string remedy, const std::vector<std::string>& folders = {""});
  void* find(const char* function) const;

 private:
  std::string file_;
  std::string remedy_;
  void* handle_ = nullptr;
};

}  // namespace roost
