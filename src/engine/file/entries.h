#pragma once

#include <string>

#include "formats/sealed_file.h"
#include "formats/utf8.h"

// The names of an engine file's entries.
namespace roost::entries {

inline std::string reserved(std::string_view rest) {
  return std::string(formats::reserved_prefix).append(rest);
}

inline std::string graph() { return reserved("graph"); }
inline std::string literal(size_t position) { return reserved("literal/" + std::to_string(position)); }
inline std::string kernel(const std::string& key = "") { return reserved("kernel/" + key); }
inline std::string attachment(const std::string& name = "") { return reserved("attachment/" + name); }

/// Its own name, unless safetensors cannot hold that or it would be taken for something else.
inline std::string weight(const std::string& name) {
  const bool is_free = name != "__metadata__" && !name.starts_with(formats::reserved_prefix);
  return is_free && formats::is_utf8(name) ? name : reserved("weight/" + formats::to_hex(name));
}

}  // namespace roost::entries
