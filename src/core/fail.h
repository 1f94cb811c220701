#pragma once

#include <fmt/core.h>

#include <utility>

#include "roost/error.h"

namespace roost {

template <class ErrorType = Error, class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> message, Args&&... args) {
  throw ErrorType(fmt::format(message, std::forward<Args>(args)...));
}

}  // namespace roost
