#pragma once

#include "roost/report.h"
#include "target/backend.h"

/// What the options ask of a compile, and what they forbid.
namespace roost {

/// A dry run needs no fallback device to be present.
Target choose_target(const CompileOptions& options, bool is_dry_run);

/// Throws InputError for a name in `fallback_ops` that no node comes from.
void check_fallback_ops(const Graph& graph, const CompileOptions& options);

/// Throws UnsupportedError, which lists each fallback that the options rule out and why it was needed.
void check_fallbacks(const std::vector<Report::Fallback>& fallbacks, const CompileOptions& options,
                     bool is_dry_run);

}  // namespace roost
