#include "formats/npu.h"

#include <array>
#include <utility>

#include "core/fail.h"
#include "formats/storage.h"

namespace roost::formats {
namespace {

constexpr std::array<std::pair<int64_t, std::string_view>, 20> format_names{{
    {-1, "UNDEFINED"},
    {0, "NCHW"},
    {1, "NHWC"},
    {2, "ND"},
    {3, "NC1HWC0"},
    {4, "FRACTAL_Z"},
    {12, "NC1HWC0_C04"},
    {16, "HWCN"},
    {27, "NDHWC"},
    {29, "FRACTAL_NZ"},
    {30, "NCDHW"},
    {32, "NDC1HWC0"},
    {33, "FRACTAL_Z_3D"},
    {35, "NC"},
    {47, "NCL"},
    {50, "FRACTAL_NZ_C0_16"},
    {51, "FRACTAL_NZ_C0_32"},
    {52, "FRACTAL_NZ_C0_2"},
    {53, "FRACTAL_NZ_C0_4"},
    {54, "FRACTAL_NZ_C0_8"},
}};

std::string format_name(int64_t id) {
  for (const auto& [known, name] : format_names) {
    if (known == id) return std::string(name);
  }
  return std::to_string(id);
}

/// Early releases copied only a view's own elements, but kept its offset and strides.
bool is_compacted_view(const LazyTensor& tensor) {
  if (tensor.shape.size() != tensor.strides.size()) return false;
  double count = 1;
  double reach = 1;
  for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
    count *= static_cast<double>(tensor.shape[axis]);
    reach += (static_cast<double>(tensor.shape[axis]) - 1) * static_cast<double>(tensor.strides[axis]);
  }
  const int64_t held = tensor.storage->record().bytes / element_bytes(tensor.dtype);
  return count > 0 && count == static_cast<double>(held) && (tensor.storage_offset != 0 || reach != count);
}

}  // namespace

void mark_as_npu(LazyTensor& tensor, const Saved* format, const File& file) {
  // The storage is a copy on the host, so which NPU it was is lost.
  if (tensor.saved_device.kind() != "npu") tensor.saved_device = Device("npu");
  if (is_compacted_view(tensor)) {
    fail<FormatError>(
        "'{}' is corrupt: a view of shape {} has the strides {} and the offset {}, but its storage holds "
        "only "
        "its own elements, as torch_npu saved views before April 2023; save it again after .contiguous()",
        file.name(), to_string(tensor.shape), to_string(tensor.strides), tensor.storage_offset);
  }
  if (const auto* member = format ? format->as<Saved::Object>() : nullptr; member && member->arguments) {
    const Saved::Items& arguments = member->arguments->as<Saved::Sequence>()->items;
    format = arguments.size() == 1 ? arguments[0] : nullptr;
  }
  if (const auto* id = format ? format->as<int64_t>() : nullptr) tensor.npu_format = format_name(*id);
}

}  // namespace roost::formats
