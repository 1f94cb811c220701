#pragma once

#include "roost/error.h"
#include "roost/interface_id.h"
#include "target/backend.h"

/// Makes a shared library loadable by roost::load_backend. Write it once, outside any namespace, with an
/// expression that gives a std::unique_ptr<roost::Backend>. That is evaluated only if the headers match.
#define ROOST_BACKEND(...)                                                          \
  extern "C" [[gnu::visibility("default")]] const char* roost_backend_interface() { \
    return ROOST_INTERFACE_ID;                                                      \
  }                                                                                 \
  extern "C" [[gnu::visibility("default")]] roost::Backend* roost_make_backend() {  \
    return std::unique_ptr<roost::Backend>(__VA_ARGS__).release();                  \
  }
