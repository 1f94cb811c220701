#pragma once

#include <string>

#include "roost/checkpoint.h"
#include "target/backend.h"

// What an engine file says in its safetensors metadata.
namespace roost {

/// It goes up only if a release before would misread a file, rather than refuse what it does not know.
inline constexpr int engine_format = 1;

/// As text, since the back end for its kind need not be loaded.
struct DeviceRecord {
  std::string kind;
  int index = Device::unspecified;
  std::string architecture;
  std::string name;
};

/// Such as "cuda:1 (NVIDIA H100 80GB HBM3, sm_90)".
std::string to_string(const DeviceRecord& device);
DeviceRecord record_of(const DeviceDescription& description);

struct EngineRecord {
  std::string release;
  DeviceRecord device;
  /// Those that shape the engine. A file has no say in the device to ask for or in the cache.
  CompileOptions options;
  /// Empty unless what the device refuses runs on a second accelerator.
  std::string fallback_device;
};

/// This one, such as "0.1.0".
std::string release();

Checkpoint::Metadata write_record(const Target& target, const CompileOptions& options);
/// Throws FormatError, naming `file`, unless it is an engine's and of a format that this release knows.
void check_format(const Checkpoint::Metadata& metadata, const std::string& file);
EngineRecord read_record(const Checkpoint::Metadata& metadata);

}  // namespace roost
