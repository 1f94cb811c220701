// Copies between tensors of any strides. One kernel serves every dtype and rank, so that a call never has to
// compile one.

typedef struct {
  long extent, to_stride, from_stride;
} Axis;

typedef struct {
  long to_offset, from_offset, count, element_bytes, rank;
  Axis axes[MOST_AXES];
} Copy;

__kernel void strided_copy(__global char* to, __global const char* from, Copy copy) {
  long rest = get_global_id(0);
  if (rest >= copy.count) return;
  to += copy.to_offset;
  from += copy.from_offset;
  for (long i = copy.rank - 1; i >= 0; --i) {
    const long bytes = rest % copy.axes[i].extent * copy.element_bytes;
    rest /= copy.axes[i].extent;
    to += bytes * copy.axes[i].to_stride;
    from += bytes * copy.axes[i].from_stride;
  }
  for (long i = 0; i < copy.element_bytes; ++i) to[i] = from[i];
}
