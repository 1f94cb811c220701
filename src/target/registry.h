#pragma once

#include "target/backend.h"

/// The parts of the list of back ends that only Roost itself uses.
namespace roost {

/// Describes a kind of device to a dry run, until a back end that can run on it takes its place.
class Placeholder : public Backend {
 public:
  int device_count() final { return 0; }
  int default_index() final { return 0; }
  std::shared_ptr<void> allocate(const Device& device, int64_t /*bytes*/) final { fail_absent(device); }
  std::shared_ptr<void> allocate_shared(const Device& device, int64_t /*bytes*/) final {
    fail_absent(device);
  }
  void copy(const Tensor& to, const Tensor& from, Stream /*stream*/) final {
    fail_absent(to.device().is_host() ? from.device() : to.device());
  }
  bool has_kernel(const Node& /*node*/, const DeviceDescription& /*description*/) const final { return true; }
  int64_t panel_width(const Node& /*node*/, const DeviceDescription& /*description*/) const final {
    return 1;
  }
  std::unique_ptr<Executable> compile(const Segment& segment, std::span<const FactorPtr> /*symbols*/,
                                      const DeviceDescription& /*description*/,
                                      const CompileOptions& /*options*/) final {
    fail_absent(segment.device);
  }

  /// Throws the DeviceError for a device that has no back end.
  [[noreturn]] static void fail_absent(const Device& device, std::string_view advice = {});
};

inline bool is_placeholder(const Backend& backend) {
  return dynamic_cast<const Placeholder*>(&backend) != nullptr;
}

/// Loads the libraries that ROOST_BACKENDS lists. After it has succeeded once it does nothing.
void load_listed_backends();

}  // namespace roost
