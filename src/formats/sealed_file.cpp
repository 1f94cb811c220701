#include "formats/sealed_file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "core/disk_cache.h"
#include "formats/json.h"

namespace roost::formats {
namespace {

static_assert(std::endian::native == std::endian::little, "safetensors files are little-endian");

constexpr const char* checksums_entry = "__roost__/checksums";

std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), static_cast<size_t>(tensor.byte_count())};
}

std::string_view bytes_of(std::span<const uint64_t> numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size_bytes()};
}

/// What safetensors has no name for, or counts differently, is stored as bytes along one more axis.
std::pair<DType, Extents> stored_form(DType dtype, Extents shape) {
  if (safetensors_name(dtype) && dtype != DType::Float4E2M1Pair) return {dtype, std::move(shape)};
  shape.push_back(element_bytes(dtype));
  return {DType::UInt8, std::move(shape)};
}

}  // namespace

void write_sealed(const Checkpoint::Metadata& metadata, const std::map<std::string, SealedEntry>& entries,
                  const Sink& sink) {
  struct Placed {
    const std::string* name;
    const SealedEntry* entry;
    size_t checksum_position;
  };
  std::vector<Placed> order;
  order.reserve(entries.size());
  for (const auto& [name, entry] : entries) order.push_back({&name, &entry, order.size() + 1});
  // The format allows no gaps, and this way every entry is aligned without them.
  std::ranges::stable_sort(order, std::greater(),
                           [](const Placed& placed) { return element_bytes(placed.entry->dtype); });

  Json header{{"__metadata__", metadata}};
  int64_t end = 0;
  const auto describe = [&](const std::string& name, DType dtype, const Extents& shape) {
    const auto [stored_dtype, stored_shape] = stored_form(dtype, shape);
    const int64_t start = std::exchange(end, end + Tensor::view(nullptr, dtype, shape).byte_count());
    header[name] = {{"dtype", safetensors_name(stored_dtype).value()},
                    {"shape", stored_shape},
                    {"data_offsets", {start, end}}};
  };
  for (const Placed& placed : order) describe(*placed.name, placed.entry->dtype, placed.entry->shape);
  std::vector<uint64_t> checksums(entries.size() + 1);
  describe(checksums_entry, DType::UInt8, {std::ssize(bytes_of(checksums))});

  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-(text.size() + sizeof(uint64_t)) % 64, ' ');
  const uint64_t length = text.size();
  text.insert(0, bytes_of({&length, 1}));
  checksums[0] = checksum(text);
  sink(text);
  for (const Placed& placed : order) {
    const Tensor tensor = placed.entry->read();
    if (tensor.dtype() != placed.entry->dtype || tensor.shape() != placed.entry->shape ||
        !tensor.is_contiguous())
      fail("the entry '{}' is not as it was announced", *placed.name);
    checksums[placed.checksum_position] = checksum(bytes_of(tensor));
    sink(bytes_of(tensor));
  }
  sink(bytes_of(checksums));
}

SealedFile::SealedFile(std::shared_ptr<const File> file, Safetensors contents)
    : file_(std::move(file)), contents_(std::move(contents)) {
  std::vector<uint64_t> listed(entries().size());
  expect(checksums_entry, DType::UInt8, {std::ssize(bytes_of(listed))});
  std::memcpy(listed.data(), entry(checksums_entry).read().data(), bytes_of(listed).size());
  if (listed[0] != checksum(file_->read(0, contents_.data_offset)))
    fail<FormatError>("'{}' is corrupt: its header does not match its checksum", file_->name());
  contents_.tensors.erase(checksums_entry);
  for (const auto& named : entries()) checksums_.emplace(named.first, listed[checksums_.size() + 1]);
}

const LazyTensor& SealedFile::entry(const std::string& name) const {
  const auto found = entries().find(name);
  if (found == entries().end())
    fail<FormatError>("'{}' is corrupt: it has no entry '{}'", file_->name(), name);
  return found->second;
}

void SealedFile::expect(const std::string& name, DType dtype, const Extents& shape) const {
  const LazyTensor& found = entry(name);
  if (std::pair(found.dtype, found.shape) != stored_form(dtype, shape)) {
    fail<FormatError>("'{}' is corrupt at the entry '{}': expected {}{}, found {}{}", file_->name(), name,
                      to_string(dtype), to_string(shape), to_string(found.dtype), to_string(found.shape));
  }
}

Tensor SealedFile::read_checked(const std::string& name) const {
  Tensor tensor = entry(name).read();
  if (checksum(bytes_of(tensor)) != checksums_.at(name))
    fail<FormatError>("'{}' is corrupt: the entry '{}' does not match its checksum", file_->name(), name);
  return tensor;
}

Tensor SealedFile::read(const std::string& name, DType dtype, const Extents& shape) const {
  expect(name, dtype, shape);
  return read_checked(name).viewed_as(dtype, shape);
}

std::string SealedFile::read_bytes(const std::string& name) const {
  return std::string(bytes_of(read_checked(name)));
}

}  // namespace roost::formats
