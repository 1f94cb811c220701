#include "formats/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <system_error>
#include <thread>

#include "core/fail.h"
#include "core/parallel.h"

namespace roost::formats {
namespace {

using Status = struct stat;

std::string last_error() { return std::generic_category().message(errno); }

int64_t nanoseconds(const timespec& time) { return time.tv_sec * 1'000'000'000 + time.tv_nsec; }

template <class Stamp>
Stamp stamp_of(const Status& status) {
  return {status.st_dev, status.st_ino, status.st_size, nanoseconds(status.st_mtim)};
}

/// Files are stamped by a clock that ticks every few milliseconds, so a second write within the tick of the
/// first would leave no trace.
void wait_for_tick_after(int64_t modified_ns) {
  constexpr int64_t longest_tick_ns = 10'000'000;
  for (timespec now{}; clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0;) {
    const int64_t ahead = modified_ns - nanoseconds(now);
    if (ahead < 0 || ahead > longest_tick_ns) return;
    std::this_thread::sleep_for(std::chrono::microseconds(500));
  }
}

}  // namespace

struct File::Mapping {
  std::mutex mutex;
  std::weak_ptr<const std::byte> bytes;
};

File::File(const std::filesystem::path& path) : name_(path.string()), mapping_(std::make_unique<Mapping>()) {
  if (name_.find('\0') != std::string::npos) fail<FormatError>("a path cannot hold a null character");
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  descriptor_ = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) fail<FormatError>("cannot open '{}': {}", name_, last_error());
  std::error_code ignored;
  absolute_ = std::filesystem::absolute(path, ignored);
}

File::~File() { ::close(descriptor_); }

std::shared_ptr<const File> File::open(const std::filesystem::path& path, Replacing replacing) {
  const std::shared_ptr<File> file(new File(path));
  if (replacing == Replacing::IsHarmless) file->absolute_.clear();
  file->take_stamp();
  if (file->size() == 0) fail<FormatError>("'{}' is truncated: it is empty", file->name());
  if (file->head(64).starts_with("version https://git-lfs.")) {
    fail<FormatError>("'{}' is a Git LFS pointer, not the file that it stands for: run `git lfs pull`",
                      file->name());
  }
  return file;
}

void File::take_stamp() {
  Status status{};
  if (fstat(descriptor_, &status) != 0) fail<FormatError>("cannot open '{}': {}", name_, last_error());
  if (!S_ISREG(status.st_mode)) {
    fail<FormatError>("expected a file at '{}', found {}", name_,
                      S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  stamp_ = stamp_of<Stamp>(status);
  wait_for_tick_after(stamp_.modified_ns);
}

void File::check_unchanged() const {
  Status status{};
  const bool written = fstat(descriptor_, &status) != 0 || stamp_of<Stamp>(status) != stamp_;
  // A file that was only moved or deleted still has its bytes.
  const bool replaced = stat(absolute_.c_str(), &status) == 0 && stamp_of<Stamp>(status) != stamp_;
  if (written || replaced) fail<FormatError>("'{}' has changed since it was opened: load it again", name_);
}

void File::check_range(int64_t offset, int64_t bytes, std::string_view what) const {
  if (offset < 0 || bytes < 0 || offset > size() || bytes > size() - offset) {
    fail<FormatError>("'{}' is truncated: {} takes {} bytes from byte {}, but the file ends at {}", name_,
                      what, static_cast<uint64_t>(bytes), static_cast<uint64_t>(offset), size());
  }
}

void File::read_piece(int64_t offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t count = pread(descriptor_, into.data(), into.size(), offset);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) {
      const std::string reason = count == 0 ? "it ends early" : last_error();
      check_unchanged();
      fail<FormatError>("cannot read '{}': {}", name_, reason);
    }
    offset += count;
    into = into.subspan(count);
  }
}

void File::read(int64_t offset, std::span<std::byte> into) const {
  const int64_t bytes = std::ssize(into);
  check_range(offset, bytes, "a record");
  if (bytes <= read_piece_bytes) {
    read_piece(offset, into);
  } else {
    run_in_parallel((bytes + read_piece_bytes - 1) / read_piece_bytes, [&](size_t piece) {
      const int64_t start = static_cast<int64_t>(piece) * read_piece_bytes;
      read_piece(offset + start, into.subspan(start, std::min(read_piece_bytes, bytes - start)));
    });
  }
  check_unchanged();
}

std::string File::read(int64_t offset, int64_t bytes) const {
  check_range(offset, bytes, "a record");
  std::string text(bytes, '\0');
  read(offset, std::as_writable_bytes(std::span(text)));
  return text;
}

std::string File::head(int64_t bytes) const { return read(0, std::min(bytes, size())); }

std::shared_ptr<const std::byte> File::map() const {
  check_unchanged();
  const std::lock_guard lock(mapping_->mutex);
  if (auto held = mapping_->bytes.lock()) return held;
  void* address = mmap(nullptr, size(), PROT_READ, MAP_PRIVATE, descriptor_, 0);
  if (address == MAP_FAILED) fail<FormatError>("cannot map '{}': {}", name_, last_error());
  std::shared_ptr<const std::byte> bytes(
      static_cast<const std::byte*>(address),
      [address, size = size()](const std::byte*) { munmap(address, size); });
  mapping_->bytes = bytes;
  return bytes;
}

Tensor with_passing_pages(const Tensor& mapped) {
  const auto lead = reinterpret_cast<uintptr_t>(mapped.data()) % sysconf(_SC_PAGESIZE);
  const size_t bytes = lead + mapped.byte_count();
  const std::shared_ptr<void> pages(static_cast<char*>(mapped.data()) - lead,
                                    [mapped, bytes](void* first) { madvise(first, bytes, MADV_DONTNEED); });
  return Tensor::view(mapped.data(), mapped.dtype(), mapped.shape(), {}, {}, pages);
}

}  // namespace roost::formats
