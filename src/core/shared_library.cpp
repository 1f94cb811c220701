#include "core/shared_library.h"

#include <dlfcn.h>

#include "core/fail.h"

namespace roost {

SharedLibrary::SharedLibrary(std::string file, std::string remedy, const std::vector<std::string>& folders)
    : file_(std::move(file)),
      remedy_(std::move(remedy)),
      handle_(dlopen(file_.c_str(), RTLD_NOW | RTLD_NOLOAD)) {
  for (const std::string& folder : folders) {
    const std::string path = folder.empty() ? file_ : folder + "/" + file_;
    if (handle_ == nullptr) handle_ = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  }
  if (handle_ == nullptr) fail<DeviceError>("{} could not be loaded: {}", file_, remedy_);
}

void* SharedLibrary::find(const char* function) const {
  void* address = dlsym(handle_, function);
  if (address == nullptr) fail<DeviceError>("{} is too old to have {}: {}", file_, function, remedy_);
  return address;
}

}  // namespace roost
