#include "backends/cuda/copy.h"

#include <algorithm>
#include <array>
#include <map>

#include "backends/cuda/driver.h"
#include "backends/cuda/launch.h"
#include "core/fail.h"
#include "core/strided_copy.h"

namespace roost::cuda {
namespace {

constexpr size_t most_axes = 24;

/// `Copy` in kernels/strided_copy.cuh.
struct CopyParameters {
  void* to;
  const void* from;
  int64_t count;
  int64_t element_bytes;
  int64_t rank;
  std::array<CopyAxis, most_axes> axes;
};

}  // namespace

std::shared_ptr<Function> strided_copy_function(int architecture, int device) {
  // Kept for the life of the process: a copy may still be queued when its caller has gone.
  static std::mutex mutex;
  static auto* functions = new std::map<std::pair<int, int>, std::shared_ptr<Function>>();
  const std::lock_guard lock(mutex);
  std::shared_ptr<Function>& function = (*functions)[{architecture, device}];
  if (!function) {
    const std::string source =
        fmt::format("constexpr int most_axes = {};\n#include \"strided_copy.cuh\"\n", most_axes);
    function = Function::get("roost_strided_copy", source, 0, architecture, device);
  }
  return function;
}

void copy_tensor(const Tensor& to, const Tensor& from, int architecture, CUstream stream) {
  if (to.is_contiguous() && from.is_contiguous()) {
    check(driver().cuMemcpyAsync(device_pointer(to.data()), device_pointer(from.data()), to.byte_count(),
                                 stream),
          "copy a tensor");
    if (to.device() != from.device())
      check(driver().cuStreamSynchronize(stream), "finish the work ahead of a copy");
    return;
  }
  const std::vector<CopyAxis> axes = copy_axes(to, from);
  if (axes.size() > most_axes)
    fail<UnsupportedError>("a strided tensor has {} axes; the most is {}", axes.size(), most_axes);
  CopyParameters copy{to.data(),        from.data(), to.element_count(), element_bytes(to.dtype()),
                      std::ssize(axes), {}};
  std::ranges::copy(axes, copy.axes.begin());
  const std::shared_ptr<Function> function = strided_copy_function(architecture, to.device().index());
  function->build(DiskCache({.cache = false}), true);
  constexpr int threads = 256;
  void* parameters = &copy;
  launch_kernel(*function, (copy.count + threads - 1) / threads, threads, &parameters, stream, false);
}

}  // namespace roost::cuda
