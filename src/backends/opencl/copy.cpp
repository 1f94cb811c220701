#include "backends/opencl/copy.h"

#include <algorithm>
#include <array>
#include <map>

#include "backends/opencl/memory.h"
#include "backends/opencl/program.h"
#include "core/fail.h"
#include "core/strided_copy.h"

namespace roost::opencl {
namespace {

constexpr size_t most_axes = 24;

/// `Copy` in kernels/strided_copy.cl.
struct CopyParameters {
  int64_t to_offset = 0;
  int64_t from_offset = 0;
  int64_t count = 0;
  int64_t element_bytes = 0;
  int64_t rank = 0;
  std::array<CopyAxis, most_axes> axes{};
};

void launch(const Hardware& hardware, const KernelProgram& program, cl_mem to, cl_mem from,
            const CopyParameters& copy) {
  const int threads = std::min(64, hardware.most_threads);
  program.launch(0, std::array<Parameter, 3>{&to, &from, &copy}, copy.count / threads + 1, threads);
}

const KernelProgram& copy_program(const Hardware& hardware, const DiskCache& cache) {
  static std::mutex mutex;
  static auto* programs = new std::map<const Hardware*, KernelProgram>();
  const std::lock_guard lock(mutex);
  const auto [entry, is_new] = programs->try_emplace(
      &hardware, hardware, fmt::format("#define MOST_AXES {}\n{}", most_axes, kernel_file("strided_copy.cl")),
      std::vector<std::string>{"strided_copy"}, cache);
  // Some drivers finish compiling a kernel only when it first runs.
  if (is_new) launch(hardware, entry->second, nullptr, nullptr, {});
  return entry->second;
}

/// Of the first element, once the lowest and the highest are known to lie in the same buffer.
Location locate_tensor(const Hardware& hardware, const Tensor& tensor) {
  int64_t below = 0;
  int64_t above = 0;
  for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
    const int64_t reach = (tensor.shape()[axis] - 1) * tensor.strides()[axis] * element_bytes(tensor.dtype());
    (reach < 0 ? below : above) += std::abs(reach);
  }
  const Location lowest = locate(hardware, static_cast<char*>(tensor.data()) - below,
                                 below + above + element_bytes(tensor.dtype()));
  return {lowest.buffer, lowest.offset + below};
}

void copy_on_device(const Hardware& hardware, const Tensor& to, const Tensor& from, cl_command_queue queue) {
  const Location target = locate_tensor(hardware, to);
  const Location source = locate_tensor(hardware, from);
  if (to.is_contiguous() && from.is_contiguous()) {
    if (to.data() == from.data()) return;
    return check(api().clEnqueueCopyBuffer(queue, source.buffer, target.buffer, source.offset, target.offset,
                                           to.byte_count(), 0, nullptr, nullptr),
                 "copy a tensor");
  }
  const std::vector<CopyAxis> axes = copy_axes(to, from);
  if (axes.size() > most_axes)
    fail<UnsupportedError>("a strided tensor has {} axes; the most is {}", axes.size(), most_axes);
  CopyParameters copy{target.offset, source.offset, to.element_count(), element_bytes(to.dtype()),
                      std::ssize(axes)};
  std::ranges::copy(axes, copy.axes.begin());
  launch(hardware, copy_program(hardware, DiskCache({.cache = false})), target.buffer, source.buffer, copy);
}

}  // namespace

void prepare_copies(const Hardware& hardware, const DiskCache& cache) { copy_program(hardware, cache); }

void copy_tensor(const Hardware& hardware, const Tensor& to, const Tensor& from, cl_command_queue queue) {
  if (to.element_count() == 0) return;
  if (to.device().is_host()) {
    const Location source = locate_tensor(hardware, from);
    check(api().clEnqueueReadBuffer(queue, source.buffer, CL_TRUE, source.offset, to.byte_count(), to.data(),
                                    0, nullptr, nullptr),
          "copy a tensor to the host");
  } else if (from.device().is_host()) {
    const Location target = locate_tensor(hardware, to);
    check(api().clEnqueueWriteBuffer(queue, target.buffer, CL_TRUE, target.offset, to.byte_count(),
                                     from.data(), 0, nullptr, nullptr),
          "copy a tensor from the host");
  } else {
    copy_on_device(hardware, to, from, queue);
  }
}

}  // namespace roost::opencl
