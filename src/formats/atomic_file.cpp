#include "formats/atomic_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <optional>
#include <random>
#include <string>
#include <system_error>

#include "core/fail.h"

namespace roost::formats {
namespace {

namespace fs = std::filesystem;

class Draft {
 public:
  explicit Draft(const fs::path& path) : name_(path.string()) {
    if (name_.find('\0') != std::string::npos) fail<InputError>("a path cannot hold a null character");
    std::error_code error;
    target_ = fs::weakly_canonical(fs::absolute(path, error), error);
    if (error) refuse(error.message());
    draft_ = target_.parent_path() / fmt::format(".roost-{:08x}.draft", std::random_device()());
    struct stat old {};
    if (stat(target_.c_str(), &old) != 0) return;
    if (!S_ISREG(old.st_mode)) refuse(S_ISDIR(old.st_mode) ? "it is a folder" : "it is a pipe or a device");
    check(access(target_.c_str(), W_OK) == 0);
    old_mode_ = old.st_mode & 0777;
  }

  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (descriptor_ >= 0) close(descriptor_);
    if (has_name_) unlink(draft_.c_str());
  }

  void create() {
    const mode_t mode = old_mode_.value_or(0666);
    // A file with no name vanishes with a process that is killed. Network file systems cannot make one.
    descriptor_ = open(target_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
    if (descriptor_ < 0) {
      descriptor_ = open(draft_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
      check(has_name_ = descriptor_ >= 0);
    }
    // The umask may have taken some away.
    if (old_mode_) fchmod(descriptor_, mode);
  }

  void append(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(descriptor_, bytes.data(), bytes.size());
      if (count < 0 && errno == EINTR) continue;
      check(count > 0);
      bytes.remove_prefix(count);
    }
  }

  void commit() {
    check(fsync(descriptor_) == 0);
    if (!has_name_) {
      const std::string handle = fmt::format("/proc/self/fd/{}", descriptor_);
      check(has_name_ = linkat(AT_FDCWD, handle.c_str(), AT_FDCWD, draft_.c_str(), AT_SYMLINK_FOLLOW) == 0);
    }
    check(rename(draft_.c_str(), target_.c_str()) == 0);
    has_name_ = false;
  }

 private:
  [[noreturn]] void refuse(const std::string& reason) const { fail("cannot save '{}': {}", name_, reason); }
  void check(bool succeeded) const {
    if (!succeeded) refuse(std::generic_category().message(errno));
  }

  std::string name_;
  fs::path target_;
  fs::path draft_;
  std::optional<mode_t> old_mode_;
  int descriptor_ = -1;
  bool has_name_ = false;
};

}  // namespace

void write_atomically(const fs::path& path, const std::function<void(const Sink&)>& write) {
  Draft draft(path);
  draft.create();
  write([&](std::string_view bytes) { draft.append(bytes); });
  draft.commit();
}

}  // namespace roost::formats
