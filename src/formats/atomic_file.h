#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

namespace roost::formats {

/// Takes the next bytes of a file.
using Sink = std::function<void(std::string_view bytes)>;

/// Gives `path` what `write` puts into the sink, once all of that is on the disk. If anything fails or the
/// process dies before then, `path` stays as it was. It follows symbolic links and keeps permissions.
void write_atomically(const std::filesystem::path& path, const std::function<void(const Sink&)>& write);

}  // namespace roost::formats
