#include "backends/cuda/nvrtc.h"

#include <nvrtc.h>

#include <memory>
#include <vector>

#include "backends/cuda/library.h"
#include "core/fail.h"
#include "core/text.h"

namespace roost::cuda {
namespace {

struct Header {
  const char* name;
  const char* text;
};

// NOLINTNEXTLINE(modernize-avoid-c-arrays)
constexpr Header headers[] = {
#include "kernel_sources.inc"
};

struct Nvrtc {
  Library library{"libnvrtc.so.13",
                  "install it with `pip install 'roost[cuda]'`, or install the CUDA 13 toolkit"};
  ROOST_IMPORT(nvrtcVersion);
  ROOST_IMPORT(nvrtcGetErrorString);
  ROOST_IMPORT(nvrtcCreateProgram);
  ROOST_IMPORT(nvrtcDestroyProgram);
  ROOST_IMPORT(nvrtcCompileProgram);
  ROOST_IMPORT(nvrtcGetProgramLogSize);
  ROOST_IMPORT(nvrtcGetProgramLog);
  ROOST_IMPORT(nvrtcGetCUBINSize);
  ROOST_IMPORT(nvrtcGetCUBIN);
};

const Nvrtc& nvrtc() {
  static const Nvrtc api;
  return api;
}

void check(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail<DeviceError>("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

std::vector<std::string> flags_for(int architecture) {
  // Only the "a" target has wgmma.
  return {fmt::format("-arch=sm_{}{}", architecture, architecture == 90 ? "a" : ""), "-std=c++20",
          "-default-device", "-w"};
}

std::string run_nvrtc(const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : headers) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(nvrtc().nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                                   texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(Nvrtc::nvrtcDestroyProgram)> owner(
      &program, nvrtc().nvrtcDestroyProgram);

  const std::vector<std::string> flags = flags_for(architecture);
  std::vector<const char*> flag_texts;
  flag_texts.reserve(flags.size());
  for (const std::string& flag : flags) flag_texts.push_back(flag.c_str());
  size_t size = 0;
  if (nvrtc().nvrtcCompileProgram(program, static_cast<int>(flags.size()), flag_texts.data()) !=
      NVRTC_SUCCESS) {
    check(nvrtc().nvrtcGetProgramLogSize(program, &size));
    std::string log(size, '\0');
    check(nvrtc().nvrtcGetProgramLog(program, log.data()));
    fail<DeviceError>("NVRTC could not compile a kernel for sm_{}:\n{}", architecture, log.c_str());
  }
  check(nvrtc().nvrtcGetCUBINSize(program, &size));
  std::string cubin(size, '\0');
  check(nvrtc().nvrtcGetCUBIN(program, cubin.data()));
  return cubin;
}

}  // namespace

std::string compilation_key(const std::string& source, int architecture) {
  static const std::string included = fingerprint(join(headers, "\n", &Header::text));
  return fingerprint(fmt::format("{} {}\n{}", included, join(flags_for(architecture), " "), source));
}

std::string with_compiler(const std::string& key) {
  int major = 0;
  int minor = 0;
  check(nvrtc().nvrtcVersion(&major, &minor));
  return fingerprint(fmt::format("{}.{} {}", major, minor, key));
}

std::string compile_to_cubin(const std::string& source, int architecture, const DiskCache& cache) {
  const std::string key = with_compiler(compilation_key(source, architecture));
  if (auto cached = cache.read(key)) return std::move(*cached);
  std::string cubin = run_nvrtc(source, architecture);
  cache.write(key, cubin);
  return cubin;
}

}  // namespace roost::cuda
