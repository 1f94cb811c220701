#pragma once

#include <cstdint>

namespace roost::codegen {

/// What the generated code is for. Both languages get the same statements: each back end's kernel headers
/// give its meaning to the macros in them.
struct Dialect {
  enum class Language : uint8_t { Cuda, OpenCl };
  Language language = Language::Cuda;
  /// The largest block or work-group, a power of two.
  int most_threads = 1024;

  /// Whether neighbouring elements move as one word. OpenCL C has no templates to write that with.
  bool moves_packs() const { return language == Language::Cuda; }
};

}  // namespace roost::codegen
