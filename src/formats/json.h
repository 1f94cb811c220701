#pragma once

#include <nlohmann/json.hpp>
#include <string_view>

#include "core/fail.h"
#include "formats/file.h"
#include "roost/tensor.h"

namespace roost::formats {

using Json = nlohmann::json;

/// Parses `text`, which is `what` in `file`, and calls `use` on it. A fault in the text, or a missing or
/// mistyped field that `use` meets, becomes a FormatError.
template <class Use>
auto with_json(std::string_view text, const File& file, std::string_view what, Use use) {
  try {
    const Json parsed = Json::parse(text);
    return use(parsed);
  } catch (const Json::exception& error) {
    const std::string_view reason = error.what();
    fail<FormatError>("'{}' is corrupt in {}:{:.300}", file.name(), what,
                      reason.substr(reason.find(']') + 1));
  }
}

/// Unlike `get`, it refuses floats and booleans.
inline int64_t integer(const Json& value) {
  return value.is_number_unsigned() ? value.get<int64_t>() : value.get_ref<const int64_t&>();
}

inline const Json::array_t& elements(const Json& list) { return list.get_ref<const Json::array_t&>(); }

inline Extents integers(const Json& list) {
  Extents values;
  for (const Json& value : elements(list)) values.push_back(integer(value));
  return values;
}

}  // namespace roost::formats
