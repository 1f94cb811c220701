#pragma once

#include "frontend/aten/call.h"
#include "frontend/window.h"

namespace roost::aten {

/// A list argument with a value for each of `count` axes. One value serves them all, and so does `fallback`
/// where there is none.
Shape per_axis(Call& call, std::string_view name, size_t count, std::optional<Size> fallback = std::nullopt);

/// The arguments stride, dilation and padding, for windows of these sizes. With `tiles`, windows that have
/// no stride lie side by side.
frontend::Slidings read_slidings(Call& call, const Shape& sizes, bool tiles = false);

}  // namespace roost::aten
