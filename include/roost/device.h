#pragma once

#include <compare>
#include <string>
#include <string_view>
#include <vector>

namespace roost {

/// Names a device. Naming one needs no hardware.
class Device {
 public:
  /// The index of a device named by its kind alone. `compile` resolves it once.
  static constexpr int unspecified = -1;

  /// The CPU.
  Device() = default;
  /// "cpu", "cuda", "cuda:1", "gpu:1", "opencl:4", "dla:0", "npu" or "meta", in any letter case.
  Device(std::string_view name);                                // NOLINT(google-explicit-constructor)
  Device(const char* name) : Device(std::string_view(name)) {}  // NOLINT(google-explicit-constructor)
  Device(std::string_view kind, int index);

  /// In a portable graph: whichever device the graph is later compiled for.
  static Device target();

  const std::string& kind() const { return kind_; }
  int index() const { return index_; }
  bool is_host() const { return kind_ == "cpu"; }

  auto operator<=>(const Device&) const = default;

 private:
  std::string kind_ = "cpu";
  int index_ = unspecified;
};

std::string to_string(const Device& device);

/// A device's own queue handle, such as a CUstream. Null is the device's default queue.
struct Stream {
  void* handle = nullptr;
  bool operator==(const Stream&) const = default;
};

/// The devices that are present, the CPU first.
std::vector<Device> devices();

}  // namespace roost
