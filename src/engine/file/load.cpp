#include <cstdio>
#include <exception>

#include "core/fail.h"
#include "engine/file/choose_device.h"
#include "engine/file/engine_file.h"
#include "engine/file/entries.h"
#include "engine/state.h"
#include "engine/variants.h"
#include "engine/weights.h"
#include "formats/graph/graph_text.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

std::shared_ptr<const formats::SealedFile> open_sealed(const std::filesystem::path& path) {
  // A save may give the path to a new file meanwhile, which does the open one no harm.
  const auto file = formats::File::open(path, formats::File::Replacing::IsHarmless);
  // Too short a file is left for the reader to call truncated.
  if (file->size() > 8 && !formats::is_safetensors(*file)) {
    fail<FormatError>(
        "'{}' is not an engine file, or is corrupt: it does not begin as `save` begins one. A model "
        "goes to `compile`, and a checkpoint to `load_checkpoint`",
        file->name());
  }
  formats::Safetensors contents = formats::read_safetensors(file);
  check_format(contents.metadata, file->name());
  return std::make_shared<formats::SealedFile>(file, std::move(contents));
}

Device default_device(const DeviceRecord& saved, const LoadOptions& asked, const std::string& file) {
  if (asked.arch) return {"cuda", saved.kind == "cuda" ? saved.index : Device::unspecified};
  const DeviceDescription chosen = choose_device(saved, file);
  // The CPU's kernels are chosen as it runs, so one processor is as good as another.
  if (!chosen.device.is_host() &&
      (chosen.device.index() != saved.index || chosen.architecture != saved.architecture)) {
    const std::string message =
        fmt::format("'{}' was built for {}, but is loaded on {}; name a device to accept that", file,
                    to_string(saved), to_string(record_of(chosen)));
    asked.warn ? asked.warn(message) : fmt::print(stderr, "roost: {}\n", message);
  }
  return chosen.device;
}

}  // namespace

EngineFile::EngineFile(const std::filesystem::path& path)
    : file_(open_sealed(path)), attachments_(read_all(entries::attachment())) {
  const std::string json = file_->read_bytes(entries::graph());
  std::exception_ptr damage;
  const auto read_literal = [&](size_t position, DType dtype, const Extents& shape) {
    try {
      return file_->read(entries::literal(position), dtype, shape);
    } catch (const FormatError&) {
      damage = std::current_exception();
      throw;
    }
  };
  try {
    record_ = read_record(file_->metadata());
    graph_ = formats::read_graph(json, read_literal);
  } catch (const Error& error) {
    if (damage) std::rethrow_exception(damage);
    // The checksums held, so the file is as its writer meant it.
    const auto saved_by = file_->metadata().find("roost.release");
    if (saved_by == file_->metadata().end() || saved_by->second == release())
      fail<FormatError>("'{}' is corrupt: {}", name(), error.what());
    fail<FormatError>("'{}' is newer than this release: Roost {} cannot read what Roost {:.40} saved: {}",
                      name(), release(), saved_by->second, error.what());
  }
}

std::map<std::string, std::string> EngineFile::read_all(std::string_view folder) const {
  std::map<std::string, std::string> contents;
  for (const auto& entry : file_->entries()) {
    if (entry.first.starts_with(folder))
      contents[entry.first.substr(folder.size())] = file_->read_bytes(entry.first);
  }
  return contents;
}

std::optional<WeightSource> EngineFile::weight(const std::string& name, DType dtype,
                                               const Extents& shape) const {
  const auto found = file_->entries().find(entries::weight(name));
  if (found == file_->entries().end()) return std::nullopt;
  if (is_float(dtype) && is_float(found->second.dtype)) dtype = found->second.dtype;
  file_->expect(found->first, dtype, shape);
  return WeightSource(dtype, shape, [file = file_, entry = found->first, dtype, shape] {
    return file->read(entry, dtype, shape);
  });
}

CompileOptions EngineFile::options_for(const LoadOptions& asked) const {
  CompileOptions options = record_.options;
  options.device = asked.device ? *asked.device : default_device(record_.device, asked, name());
  options.arch = asked.arch;
  options.cache = asked.cache;
  options.cache_folder = asked.cache_folder;
  if (asked.threads != 0) options.threads = asked.threads;
  const bool same_kind = options.device->kind() == record_.device.kind;
  if (same_kind && !record_.fallback_device.empty() && Device(record_.fallback_device) != options.device)
    options.fallback_device = Device(record_.fallback_device);
  if (asked.fallback_device) options.fallback_device = asked.fallback_device;
  // Another release may launch the same source in another way.
  if (asked.kernels && !options.device->is_host() && record_.release == release())
    options.kernels = std::make_shared<KernelSet>(read_all(entries::kernel()));
  return options;
}

Engine EngineFile::load(const LoadOptions& asked) const {
  const RefitOptions some{.strict = false};
  WeightSources sources;
  if (!asked.weights.empty()) sources = match_weights(graph_, asked.weights, some);
  if (!asked.weights_file.empty()) sources.merge(match_weights(graph_, asked.weights_file, some));
  const bool supplies = !asked.weights.empty() || !asked.weights_file.empty();
  for (const Value node : all_nodes(graph_)) {
    const auto* declared = node->as<op::Weight>();
    if (declared == nullptr || sources.contains(declared->name)) continue;
    if (auto saved = weight(declared->name, declared->dtype, evaluate(declared->shape, {})))
      sources.emplace(declared->name, std::move(*saved));
  }
  const auto build = [&](const CompileOptions& options) {
    return compile_with_sources(graph_, sources, options,
                                supplies ? MissingWeights::Refuse : MissingWeights::Allow);
  };
  Engine engine = restore_variants(attachments_, options_for(asked), build);
  engine.state().attachments = attachments_;
  return engine;
}

Engine load(const std::filesystem::path& path, const LoadOptions& options) {
  return EngineFile(path).load(options);
}

}  // namespace roost
