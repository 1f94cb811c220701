#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "formats/file.h"
#include "roost/checkpoint.h"

namespace roost::formats {

/// Where some bytes lie in a file, and how they are kept there.
struct Record {
  std::shared_ptr<const File> file;
  /// For messages.
  std::string name;
  int64_t offset = 0;
  int64_t bytes = 0;
  /// What they take in the file, if they are deflated.
  std::optional<int64_t> deflated_bytes = std::nullopt;
  std::optional<uint32_t> crc32 = std::nullopt;

  /// `into` has room for `bytes`.
  void read(std::byte* into) const;
  std::string text() const;
};

/// The bytes that one or more lazy tensors view. It keeps none of them alive.
class Storage {
 public:
  /// One without a file has a size but no bytes.
  explicit Storage(Record record) : record_(std::move(record)) {}
  /// Bytes that came with the structure.
  explicit Storage(std::string bytes);

  const Record& record() const { return record_; }
  /// For a format that tells where the bytes are only after it has used them.
  void locate(std::shared_ptr<const File> file, int64_t offset);
  /// Has elements of `dtype` turned to this machine's byte order as they are read.
  void swap_as(DType dtype) { swapped_as_ = dtype; }

  /// All the bytes on `device`, shared with whoever still holds them.
  std::shared_ptr<void> load(const Device& device);

 private:
  std::shared_ptr<void> read() const;

  Record record_;
  std::optional<std::string> resident_;
  std::optional<DType> swapped_as_;
  std::recursive_mutex mutex_;
  std::map<Device, std::weak_ptr<void>> loaded_;
};

/// A row-major tensor on the host over the whole of `record`.
LazyTensor lazy_tensor(Record record, DType dtype, Extents shape);

/// A fake tensor with a storage that is just large enough.
LazyTensor meta_tensor(DType dtype, Extents shape, Extents strides);

void swap_byte_order(std::span<std::byte> elements, DType dtype);
/// The bytes of one number: half of a complex element.
int64_t number_bytes(DType dtype);

/// Throws FormatError, naming `what`, unless the tensor's sizes are valid and stay within its storage.
void check_view(const LazyTensor& tensor, std::string_view what);

}  // namespace roost::formats
