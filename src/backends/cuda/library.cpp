#include "backends/cuda/library.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>

#include "core/fail.h"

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
    : file_(file), handle_(dlopen(file.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  for (const auto& folder : {wheel_folder(), std::filesystem::path(), toolkit_folder()}) {
    if (handle_ == nullptr) handle_ = dlopen((folder / file).c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_ == nullptr) fail<DeviceError>("{} could not be loaded: {}", file, remedy);
}

void* Library::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) fail<DeviceError>("{} has no {}: Roost needs CUDA 13 or later", file_, function);
  return address;
}

}  // namespace roost::cuda
