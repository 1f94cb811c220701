#pragma once

#include <cuda.h>

#include <memory>
#include <mutex>
#include <string>

#include "core/disk_cache.h"

namespace roost::cuda {

/// One kernel for one device, on its way from source to loaded code. Equal ones are shared.
class Function {
 public:
  /// `source` defines KERNEL_NAME, which becomes `name`, as profilers show it.
  static std::shared_ptr<Function> get(const std::string& name, const std::string& source, int shared_bytes,
                                       int architecture, int device);
  Function(std::string name, std::string source, int shared_bytes, int architecture, int device);

  /// Compiles, unless an engine file has the code, and loads if the device is present. It does each once.
  void build(const DiskCache& cache, bool load);

  CUfunction handle() const { return handle_; }
  const std::string& name() const { return name_; }
  const std::string& key() const { return key_; }
  int shared_bytes() const { return shared_bytes_; }

 private:
  void load_module();

  std::string name_;
  std::string source_;
  std::string key_;
  int shared_bytes_;
  int architecture_;
  int device_;
  std::mutex building_;
  std::string cubin_;
  std::shared_ptr<CUmod_st> module_;
  CUfunction handle_ = nullptr;
};

}  // namespace roost::cuda
