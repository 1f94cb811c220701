#include "backends/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

namespace roost::cuda {
namespace {

/// libroost lies in site-packages/roost/lib.
std::filesystem::path wheel_folder() {
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&wheel_folder), &self);
  return std::filesystem::path(self.dli_fname).parent_path() / "../../nvidia/cu13/lib";
}

std::filesystem::path toolkit_folder() {
  const char* home = std::getenv("CUDA_HOME");  // NOLINT(concurrency-mt-unsafe)
  return std::filesystem::path(home != nullptr ? home : "/usr/local/cuda") / "lib64";
}

}  // namespace

Library::Library(const std::string& file, const std::string& remedy)
    : SharedLibrary(file, remedy, {wheel_folder(), "", toolkit_folder()}) {}

}  // namespace roost::cuda
