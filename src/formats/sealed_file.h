#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "formats/atomic_file.h"
#include "formats/safetensors.h"

// A safetensors file with one more entry, which holds a checksum of the header and of every other entry.
namespace roost::formats {

/// Every entry that is not a weight has a name that starts with it.
inline constexpr std::string_view reserved_prefix = "__roost__/";

struct SealedEntry {
  DType dtype = DType::UInt8;
  Extents shape;
  /// Gives it row-major on the host. The result is dropped before the next entry is asked for.
  std::function<Tensor()> read;
};

/// Names are UTF-8.
void write_sealed(const Checkpoint::Metadata& metadata, const std::map<std::string, SealedEntry>& entries,
                  const Sink& sink);

class SealedFile {
 public:
  /// Checks the header. Entries are checked as they are read.
  SealedFile(std::shared_ptr<const File> file, Safetensors contents);

  const File& file() const { return *file_; }
  const Checkpoint::Metadata& metadata() const { return contents_.metadata; }
  const LazyTensorMap& entries() const { return contents_.tensors; }

  /// Throws FormatError unless the entry is there, and was written with this dtype and shape.
  void expect(const std::string& name, DType dtype, const Extents& shape) const;
  /// In new memory, which has no tie to the file. From any thread.
  Tensor read(const std::string& name, DType dtype, const Extents& shape) const;
  std::string read_bytes(const std::string& name) const;

 private:
  const LazyTensor& entry(const std::string& name) const;
  Tensor read_checked(const std::string& name) const;

  std::shared_ptr<const File> file_;
  Safetensors contents_;
  std::map<std::string, uint64_t> checksums_;
};

}  // namespace roost::formats
