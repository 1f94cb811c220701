#include "formats/torch_file.h"

#include <charconv>

#include "formats/torch_pickle.h"
#include "formats/zip.h"

namespace roost::formats {
namespace {

/// The legacy format's magic number, as protocols 2 to 5 and protocol 1 write it.
constexpr std::string_view binary_magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19";
constexpr std::string_view text_magic = "L119547037146038801333356L";
constexpr int64_t legacy_version = 1001;
constexpr int newest_archive_version = 10;
constexpr int newest_layout_version = 1;

void check_version(const Zip& zip, const std::string& entry, int newest) {
  if (!zip.has(entry)) return;
  const std::string text = zip.record(entry).text();
  int version = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), version).ec != std::errc())
    fail<FormatError>("'{}' is corrupt: the entry '{}' holds no number", zip.file()->name(), entry);
  if (version > newest) {
    fail<FormatError>("'{}' is newer than this reader: its '{}' is {}, and the last known is {}",
                      zip.file()->name(), entry, version, newest);
  }
}

std::string checkpoint_folder(const Zip& zip) {
  const std::string& name = zip.file()->name();
  if (zip.folder_with("archive_format"))
    fail<FormatError>("'{}' must be a checkpoint, but it is an exported program; roost.compile takes those",
                      name);
  const std::optional<std::string> folder = zip.folder_with("data.pkl");
  if (!folder) {
    fail<FormatError>("'{}' must be a checkpoint, but it is a zip archive of {}; unpack it first", name,
                      zip.summary());
  }
  if (zip.has(*folder + "constants.pkl"))
    fail<FormatError>("'{}' must be a checkpoint, but it is TorchScript; roost.compile takes that", name);
  return *folder;
}

/// Each storage follows the last pickle as a count of its elements and then its bytes.
void locate_legacy_storages(const std::shared_ptr<const File>& file, const Saved& keys, int64_t offset,
                            std::map<std::string, LazyTensor> storages) {
  const auto* list = keys.as<Saved::Sequence>();
  if (!list || list->items.size() != storages.size())
    fail<FormatError>("'{}' is corrupt: it does not list its {} storages", file->name(), storages.size());
  for (const Saved* key : list->items) {
    const auto entry =
        key->as<std::string>() ? storages.extract(*key->as<std::string>()) : decltype(storages)::node_type();
    if (entry.empty())
      fail<FormatError>("'{}' is corrupt: it lists a storage that nothing uses", file->name());
    const LazyTensor& whole = entry.mapped();
    const Record& record = whole.storage->record();
    uint64_t count = 0;
    file->check_range(offset, sizeof count, record.name);
    file->read(offset, std::as_writable_bytes(std::span(&count, 1)));
    if (const auto expected = static_cast<uint64_t>(whole.shape[0]); count != expected) {
      if (__builtin_bswap64(count) != expected) {
        fail<FormatError>("'{}' is corrupt: {} should have {} elements, but has {}", file->name(),
                          record.name, expected, count);
      }
      whole.storage->swap_as(whole.dtype);
    }
    whole.storage->locate(file, offset + static_cast<int64_t>(sizeof count));
    offset = record.offset + record.bytes;
  }
}

}  // namespace

bool is_legacy_checkpoint(const File& file) {
  const std::string head = file.head(32);
  return head.starts_with(text_magic) || (head.starts_with('\x80') && head.find(binary_magic) != head.npos);
}

const Saved& read_legacy_checkpoint(const std::shared_ptr<const File>& file, std::deque<Saved>& values) {
  PickleInput input(*file);
  const auto unplaced = [](const std::string& key, int64_t bytes) {
    return Record{nullptr, fmt::format("the storage '{:.100}'", key), 0, bytes};
  };
  TorchUnpickler unpickler(input, values, unplaced, false);
  unpickler.load();  // The magic number.
  const auto* version = unpickler.load().as<int64_t>();
  if (!version || *version < legacy_version) input.corrupt("the format's version is missing");
  if (*version > legacy_version) {
    fail<FormatError>("'{}' is newer than this reader: its version is {}, and the last known is {}",
                      file->name(), *version, legacy_version);
  }
  unpickler.load();  // A description of the machine, which has no bearing on the bytes.
  const Saved& root = unpickler.load();
  const Saved& keys = unpickler.load();
  locate_legacy_storages(file, keys, input.position(), unpickler.storages());
  return root;
}

const Saved& read_zip_checkpoint(const std::shared_ptr<const File>& file, std::deque<Saved>& values) {
  const Zip zip(file);
  const std::string folder = checkpoint_folder(zip);
  check_version(zip, folder + "version", newest_archive_version);
  check_version(zip, folder + ".data/version", newest_archive_version);
  check_version(zip, folder + ".format_version", newest_layout_version);
  PickleInput input(*file, zip.record(folder + "data.pkl").text());
  const auto locate = [&](const std::string& key, int64_t bytes) {
    Record record = zip.record(folder + "data/" + key);
    if (record.bytes != bytes) {
      fail<FormatError>("'{}' is corrupt: {} should have {} bytes, but has {}", file->name(), record.name,
                        bytes, record.bytes);
    }
    return record;
  };
  return TorchUnpickler(input, values, locate, zip.is_big_endian(folder)).load();
}

}  // namespace roost::formats
