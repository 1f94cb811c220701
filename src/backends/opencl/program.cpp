#include "backends/opencl/program.h"

#include <algorithm>

#include "core/fail.h"

namespace roost::opencl {
namespace {

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
constexpr std::pair<std::string_view, std::string_view> files[] = {
#include "opencl_sources.inc"
};

std::string flags_for(const Hardware& hardware) {
  return fmt::format("-cl-std=CL1.2 -w -DHAS_FLOAT64={:d}{}", hardware.has_float64,
                     hardware.rounds_division ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
}

cl_int build(const Hardware& hardware, cl_program program) {
  return api().clBuildProgram(program, 1, &hardware.id, flags_for(hardware).c_str(), nullptr, nullptr);
}

std::string build_log(const Hardware& hardware, cl_program program) {
  size_t bytes = 0;
  api().clGetProgramBuildInfo(program, hardware.id, CL_PROGRAM_BUILD_LOG, 0, nullptr, &bytes);
  std::string log(bytes, '\0');
  api().clGetProgramBuildInfo(program, hardware.id, CL_PROGRAM_BUILD_LOG, bytes, log.data(), nullptr);
  return log.c_str();  // NOLINT(readability-redundant-string-cstr): without its terminator
}

Owned<cl_program> from_source(const Hardware& hardware, const std::string& source) {
  const char* text = source.c_str();
  Owned<cl_program> program = create("create a program", api().clCreateProgramWithSource,
                                     api().clReleaseProgram, hardware.context.get(), 1, &text, nullptr);
  if (const cl_int status = build(hardware, program.get()); status != CL_SUCCESS) {
    fail<DeviceError>("OpenCL could not compile kernels for {} (error {}):\n{}", to_string(hardware.device),
                      status, build_log(hardware, program.get()));
  }
  return program;
}

/// Null if the driver no longer takes it.
Owned<cl_program> from_binary(const Hardware& hardware, const std::string& binary) {
  const auto* data = reinterpret_cast<const unsigned char*>(binary.data());
  const size_t bytes = binary.size();
  cl_program handle = api().clCreateProgramWithBinary(hardware.context.get(), 1, &hardware.id, &bytes, &data,
                                                      nullptr, nullptr);
  if (handle == nullptr) return nullptr;
  const Owned<cl_program> program(handle, api().clReleaseProgram);
  return build(hardware, handle) == CL_SUCCESS ? program : nullptr;
}

/// Empty if the driver offers none.
std::string binary_of(cl_program program) {
  size_t bytes = 0;
  api().clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof bytes, &bytes, nullptr);
  std::string binary(bytes, '\0');
  char* data = binary.data();
  return api().clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof data, &data, nullptr) == CL_SUCCESS
             ? binary
             : "";
}

Owned<cl_program> compile(const Hardware& hardware, const std::string& source, const DiskCache& cache) {
  const std::string key = fingerprint(
      fmt::format("{}\n{}\n{}\n{}", hardware.name, hardware.version, flags_for(hardware), source));
  if (const auto binary = cache.read(key)) {
    if (auto program = from_binary(hardware, *binary)) return program;
  }
  Owned<cl_program> program = from_source(hardware, source);
  if (cache.is_on()) cache.write(key, binary_of(program.get()));
  return program;
}

}  // namespace

std::string kernel_file(std::string_view name) {
  return std::string(std::ranges::find(files, name, [](const auto& file) { return file.first; })->second);
}

KernelProgram::KernelProgram(const Hardware& hardware, const std::string& source,
                             const std::vector<std::string>& names, const DiskCache& cache)
    : hardware_(hardware), program_(names.empty() ? nullptr : compile(hardware, source, cache)) {
  for (const std::string& name : names) {
    kernels_.push_back(create("find the kernel " + name, api().clCreateKernel, api().clReleaseKernel,
                              program_.get(), name.c_str()));
  }
}

void KernelProgram::launch(size_t kernel, std::span<const Parameter> parameters, int64_t groups,
                           int threads) const {
  cl_kernel handle = kernels_[kernel].get();
  const size_t local = threads;
  const size_t global = groups * local;
  const std::lock_guard lock(launching_);
  for (cl_uint i = 0; i < parameters.size(); ++i)
    check(api().clSetKernelArg(handle, i, parameters[i].bytes, parameters[i].value),
          "set a kernel's parameter");
  check(api().clEnqueueNDRangeKernel(hardware_.queue.get(), handle, 1, nullptr, &global, &local, 0, nullptr,
                                     nullptr),
        "launch a kernel");
}

}  // namespace roost::opencl
