#pragma once

#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "backends/opencl/hardware.h"
#include "core/disk_cache.h"

namespace roost::opencl {

/// The text of a file in kernels/, here or in the generator's folder.
std::string kernel_file(std::string_view name);

/// The bytes of a kernel's parameter.
struct Parameter {
  template <class T>
  Parameter(const T* address) : value(address), bytes(sizeof(T)) {}  // NOLINT(google-explicit-constructor)
  const void* value;
  size_t bytes;
};

/// Kernels that are compiled together, for one device. Any number of threads may launch them.
class KernelProgram {
 public:
  /// `source` defines a kernel for each of `names`.
  KernelProgram(const Hardware& hardware, const std::string& source, const std::vector<std::string>& names,
                const DiskCache& cache);

  /// Queues the kernel at that position among the names.
  void launch(size_t kernel, std::span<const Parameter> parameters, int64_t groups, int threads) const;

 private:
  const Hardware& hardware_;
  Owned<cl_program> program_;
  std::vector<Owned<cl_kernel>> kernels_;
  /// A kernel object holds its parameters from when they are set until it is queued.
  mutable std::mutex launching_;
};

}  // namespace roost::opencl
