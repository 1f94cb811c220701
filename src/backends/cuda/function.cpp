#include "backends/cuda/function.h"

#include <map>

#include "backends/cuda/driver.h"
#include "backends/cuda/nvrtc.h"
#include "core/kernel_set.h"
#include "roost/error.h"

namespace roost::cuda {

Function::Function(std::string name, std::string source, int shared_bytes, int architecture, int device)
    : name_(std::move(name)),
      source_(std::move(source)),
      key_(compilation_key(source_, architecture)),
      shared_bytes_(shared_bytes),
      architecture_(architecture),
      device_(device) {}

std::shared_ptr<Function> Function::get(const std::string& name, const std::string& source, int shared_bytes,
                                        int architecture, int device) {
  static std::mutex mutex;
  static std::map<std::pair<std::string, int>, std::weak_ptr<Function>> living;
  auto fresh = std::make_shared<Function>(name, "#define KERNEL_NAME " + name + "\n" + source, shared_bytes,
                                          architecture, device);
  const std::lock_guard lock(mutex);
  std::weak_ptr<Function>& entry = living[{fresh->key(), device}];
  if (auto known = entry.lock()) return known;
  entry = fresh;
  std::erase_if(living, [](const auto& other) { return other.second.expired(); });
  return fresh;
}

void Function::build(const DiskCache& cache, bool load) {
  const std::lock_guard lock(building_);
  KernelSet* kernels = cache.kernels();
  if (cubin_.empty() && kernels != nullptr) {
    cubin_ = kernels->find(key_).value_or("");
    try {
      if (load && !cubin_.empty()) load_module();
    } catch (const DeviceError&) {
      // The driver may be older than the compiler that made the file.
      cubin_.clear();
    }
  }
  if (cubin_.empty()) cubin_ = compile_to_cubin(source_, architecture_, cache);
  if (load && handle_ == nullptr) load_module();
  if (kernels != nullptr) kernels->keep(key_, cubin_);
}

void Function::load_module() {
  const DeviceScope scope(device_);
  CUmodule module = nullptr;
  check(driver().cuModuleLoadData(&module, cubin_.data()), "load the kernel " + name_);
  module_ = own(device_, module, driver().cuModuleUnload);
  CUfunction function = nullptr;
  check(driver().cuModuleGetFunction(&function, module, name_.c_str()), "find the kernel " + name_);
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, shared_bytes_),
        "reserve shared memory for " + name_);
  // Kernels can overlap on a multiprocessor only if they agree on how its memory is divided.
  check(driver().cuFuncSetAttribute(function, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                    CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
        "configure " + name_);
  handle_ = function;
}

}  // namespace roost::cuda
