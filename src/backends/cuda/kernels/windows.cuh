// Where a convolution's windows lie. The generated part defines `plane_of(a)`, `channels`, and the size,
// stride and dilation of the window `down` and `across`. One with a single axis is one pixel high.
#pragma once

#include "scalar.cuh"

// The first place of a window.
struct Origin {
  int image, y, x;
};

DEVICE Origin origin_of(const Plane& plane, int line, int window) {
  return {quotient(line, plane.windows_down), modulo(line, plane.windows_down) * down_stride - plane.above,
          window * across_stride - plane.before};
}
