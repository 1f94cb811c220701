#include "kernel_parameters.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string_view>

namespace stand_in {
namespace {

template <class T>
T read(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

/// A kernel's `.nv.info` section is a list of {format, attribute, 16-bit value or length of what follows}.
std::vector<size_t> parameter_sizes(const char* entry, const char* end) {
  constexpr char has_payload = 4;
  constexpr char describes_parameter = 0x17;
  std::vector<size_t> sizes;
  for (; entry < end; entry += 4 + (entry[0] == has_payload ? read<uint16_t>(entry + 2) : 0)) {
    if (entry[0] != has_payload || entry[1] != describes_parameter) continue;
    const size_t ordinal = read<uint16_t>(entry + 8);
    sizes.resize(std::max(sizes.size(), ordinal + 1));
    sizes[ordinal] = read<uint32_t>(entry + 12) >> 18;
  }
  return sizes;
}

}  // namespace

std::map<std::string, std::vector<size_t>> read_parameter_sizes(const void* cubin) {
  constexpr std::string_view prefix = ".nv.info.";
  const auto* file = static_cast<const char*>(cubin);
  const auto header = read<Elf64_Ehdr>(file);
  const auto section = [&](size_t index) {
    return read<Elf64_Shdr>(file + header.e_shoff + index * header.e_shentsize);
  };
  std::map<std::string, std::vector<size_t>> kernels;
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr info = section(index);
    const std::string name = file + section(header.e_shstrndx).sh_offset + info.sh_name;
    if (!name.starts_with(prefix)) continue;
    kernels[name.substr(prefix.size())] =
        parameter_sizes(file + info.sh_offset, file + info.sh_offset + info.sh_size);
  }
  return kernels;
}

}  // namespace stand_in
