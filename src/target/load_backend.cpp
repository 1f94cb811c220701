#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "core/device_kinds.h"
#include "core/fail.h"
#include "roost/backends.h"
#include "roost/interface_id.h"
#include "target/registry.h"

namespace roost {
namespace {

struct Loader {
  /// A library may name devices or load others while it is being loaded.
  std::recursive_mutex mutex;
  std::map<void*, std::string> kinds_by_library;
  bool has_read_environment = false;
};

Loader& loader() {
  static auto* state = new Loader;
  return *state;
}

[[maybe_unused]] const bool is_hooked = (on_unknown_device_kind(load_listed_backends), true);

template <class Function>
Function* entry_point(void* library, const char* name) {
  void* address = dlsym(library, name);
  if (address == nullptr) fail<DeviceError>("it has no {}, which ROOST_BACKEND defines", name);
  return reinterpret_cast<Function*>(address);
}

std::string load(const std::string& path) {
  // Without a slash, dlopen would search the system's folders.
  const std::string file = path.find('/') == std::string::npos ? "./" + path : path;
  // It stays loaded even if refused: an exception from it holds on to its code.
  void* library = dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    const std::string_view cause =
        dlerror();  // NOLINT(concurrency-mt-unsafe): glibc keeps one for each thread
    const bool may_be_stale = cause.find("undefined symbol") != std::string_view::npos;
    fail<DeviceError>("{}{}", cause, may_be_stale ? "; it may have been built for another release" : "");
  }
  auto& loaded = loader().kinds_by_library;
  if (loaded.contains(library)) return loaded[library];

  const std::string_view interface = entry_point<const char*()>(library, "roost_backend_interface")();
  if (interface != ROOST_INTERFACE_ID) {
    fail<DeviceError>(
        "expected the interface {}, but it was built against {}; build it again with these headers",
        ROOST_INTERFACE_ID, interface);
  }
  std::unique_ptr<Backend> backend(entry_point<Backend*()>(library, "roost_make_backend")());
  if (!backend) fail<DeviceError>("it made no back end");
  std::string kind = backend->kind();
  register_backend(std::move(backend));
  return loaded[library] = std::move(kind);
}

}  // namespace

std::string load_backend(const std::string& path) {
  const std::lock_guard lock(loader().mutex);
  try {
    return load(path);
  } catch (const std::exception& error) {
    fail<DeviceError>("cannot load the back end '{}': {}", path, error.what());
  }
}

void load_listed_backends() {
  const std::lock_guard lock(loader().mutex);
  if (std::exchange(loader().has_read_environment, true)) return;
  const char* variable = secure_getenv("ROOST_BACKENDS");
  const std::string list = variable == nullptr ? "" : variable;
  try {
    for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
      end = std::min(list.find(':', start), list.size());
      if (end > start) load_backend(list.substr(start, end - start));
    }
  } catch (const DeviceError& error) {
    loader().has_read_environment = false;
    fail<DeviceError>("ROOST_BACKENDS: {}", error.what());
  }
}

}  // namespace roost
