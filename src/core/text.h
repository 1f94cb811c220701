#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace roost {

/// `text(item)` for each item, with `separator` between them.
template <class Range, class ToText = std::identity>
std::string join(const Range& items, std::string_view separator, ToText text = {}) {
  std::string joined;
  std::string_view between;
  for (const auto& item : items) {
    joined.append(between).append(std::invoke(text, item));
    between = separator;
  }
  return joined;
}

}  // namespace roost
