#include "engine/file/record.h"

#include <charconv>

#include "core/fail.h"
#include "core/precision_name.h"

namespace roost {
namespace {

using Metadata = Checkpoint::Metadata;

template <class Integer>
Integer parse(const std::string& key, const std::string& text, Integer least) {
  Integer value = 0;
  const char* end = text.data() + text.size();
  if (const auto [stop, error] = std::from_chars(text.data(), end, value);
      error != std::errc() || stop != end || value < least)
    fail<FormatError>("expected a number of {} or more for '{}', found '{}'", least, key, text);
  return value;
}

const std::string& required(const Metadata& metadata, const std::string& key) {
  const auto found = metadata.find(key);
  if (found == metadata.end()) fail<FormatError>("'{}' is missing", key);
  return found->second;
}

}  // namespace

std::string release() { return ROOST_VERSION; }

std::string to_string(const DeviceRecord& device) {
  return fmt::format("{}{} ({}{})", device.kind, device.index < 0 ? "" : fmt::format(":{}", device.index),
                     device.name == device.architecture ? "" : device.name + ", ", device.architecture);
}

DeviceRecord record_of(const DeviceDescription& description) {
  return {description.device.kind(), description.device.index(), description.architecture, description.name};
}

Metadata write_record(const Target& target, const CompileOptions& options) {
  const auto [kind, index, architecture, name] = record_of(target.device);
  Metadata metadata{{"roost.format", std::to_string(engine_format)},
                    {"roost.release", release()},
                    {"device.kind", kind},
                    {"device.index", std::to_string(index)},
                    {"device.architecture", architecture},
                    {"device.name", name}};
  // A new option fails to compile here until it is either saved or passed over. An absent one has its
  // default.
  const auto& [device, precision, arch, threads, cache, cache_folder, fallback_ops, fallback_device,
               require_full_compilation, workspace_size, kernels] = options;
  if (precision != Precision::Model) metadata["option.precision"] = to_string(precision);
  if (threads != 0) metadata["option.threads"] = std::to_string(threads);
  for (size_t i = 0; i < fallback_ops.size(); ++i)
    metadata[fmt::format("option.fallback_ops.{}", i)] = fallback_ops[i];
  if (target.second) metadata["option.fallback_device"] = to_string(target.second->device);
  if (require_full_compilation) metadata["option.require_full_compilation"] = std::string("1");
  if (workspace_size) metadata["option.workspace_size"] = std::to_string(*workspace_size);
  return metadata;
}

void check_format(const Metadata& metadata, const std::string& file) {
  const auto format = metadata.find("roost.format");
  if (format == metadata.end()) {
    fail<FormatError>("'{}' is not an engine file: it holds only tensors, which `load_checkpoint` reads",
                      file);
  }
  if (format->second == std::to_string(engine_format)) return;
  const auto saved_by = metadata.find("roost.release");
  fail<FormatError>(
      "'{}' is newer than this release: Roost {} reads engine format {}, but Roost {:.40} saved it in format "
      "{:.40}",
      file, release(), engine_format, saved_by == metadata.end() ? "?" : saved_by->second, format->second);
}

EngineRecord read_record(const Metadata& metadata) {
  EngineRecord record;
  record.release = required(metadata, "roost.release");
  record.device = {required(metadata, "device.kind"),
                   parse("device.index", required(metadata, "device.index"), Device::unspecified),
                   required(metadata, "device.architecture"), required(metadata, "device.name")};
  CompileOptions& options = record.options;
  for (const auto& [key, text] : metadata) {
    if (key == "option.precision") {
      options.precision = parse_precision(text);
    } else if (key == "option.threads") {
      options.threads = parse<uint16_t>(key, text, 1);
    } else if (key.starts_with("option.fallback_ops.")) {
      options.fallback_ops.push_back(text);
    } else if (key == "option.fallback_device") {
      record.fallback_device = text;
    } else if (key == "option.require_full_compilation") {
      options.require_full_compilation = parse(key, text, 0) != 0;
    } else if (key == "option.workspace_size") {
      options.workspace_size = parse<int64_t>(key, text, 0);
    } else if (key.starts_with("option.")) {
      fail<FormatError>("'{}' is unknown", key);
    }
  }
  return record;
}

}  // namespace roost
