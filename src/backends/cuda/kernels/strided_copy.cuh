// Copies between tensors of any strides. One kernel serves every dtype and rank, so that a call never has to
// compile one.
#pragma once

#include "storage.cuh"

struct Axis {
  int64 extent, to_stride, from_stride;
};

struct Copy {
  char* to;
  const char* from;
  int64 count, element_bytes, rank;
  Axis axes[most_axes];
};

template <class T>
DEVICE void copy_element(const Copy& copy, int64 to, int64 from) {
  reinterpret_cast<T*>(copy.to)[to] = reinterpret_cast<const T*>(copy.from)[from];
}

extern "C" __global__ void KERNEL_NAME(const __grid_constant__ Copy copy) {
  int64 rest = int64(blockIdx.x) * blockDim.x + threadIdx.x;
  if (rest >= copy.count) return;
  int64 to = 0, from = 0;
  for (int i = int(copy.rank) - 1; i >= 0; --i) {
    const int64 position = rest % copy.axes[i].extent;
    rest /= copy.axes[i].extent;
    to += position * copy.axes[i].to_stride;
    from += position * copy.axes[i].from_stride;
  }
  switch (copy.element_bytes) {
    case 1: return copy_element<uint8>(copy, to, from);
    case 2: return copy_element<uint16>(copy, to, from);
    case 4: return copy_element<uint32>(copy, to, from);
    default: return copy_element<uint64>(copy, to, from);
  }
}
