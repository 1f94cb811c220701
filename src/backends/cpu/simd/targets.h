#pragma once

// Precedes every Highway header. Each instruction set compiles the routines once more, so few are kept.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))

// Whether the code being compiled is the fallback, in which Highway only approximates some operations.
#define ROOST_PORTABLE_TARGET (HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128)
