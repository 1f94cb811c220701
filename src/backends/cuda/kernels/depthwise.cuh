// A convolution in which each channel has a filter of its own. A thread takes `width` channels of `pixels`
// neighbouring windows, which share their weights and most of their loads.
// The generated part defines Arguments, Epilogue, `pixels`, `threads`, `image_of` and `weights_of`.
#pragma once

#include "windows.cuh"

constexpr int width = Epilogue::width;

extern "C" __global__ void __launch_bounds__(threads) KERNEL_NAME(const Arguments a) {
  const Plane plane = plane_of(a);
  const index_t thread = index_t(blockIdx.x) * threads + threadIdx.x;
  const int column = modulo<index_t>(thread, channels / width) * width;
  const int run = quotient<index_t>(thread, channels / width);
  const int line_runs = quotient(plane.windows_across + pixels - 1, pixels);
  const int line = quotient(run, line_runs), first = modulo(run, line_runs) * pixels;
  const Origin origin = origin_of(plane, line, first);
  release_successor();
  await_predecessor();
  if (origin.image >= plane.images) return;

  float sums[pixels][width] = {};
#pragma unroll(down_size* across_size <= 9 ? down_size : 1)
  for (int i = 0; i < down_size; ++i) {
    const int y = origin.y + i * down_dilation;
    if (y < 0 || y >= plane.height) continue;
    const index_t start =
        ((index_t(origin.image) * plane.height + y) * plane.width + origin.x) * channels + column;
#pragma unroll(across_size <= 16 ? across_size : 1)
    for (int j = 0; j < across_size; ++j) {
      const auto weight =
          load_if(true, as_pack<width>(weights_of(a) + ((i * across_size + j) * channels + column)));
      EACH (pixel, pixels) {
        const int offset = pixel * across_stride + j * across_dilation;
        const auto element = load_if(uint32(origin.x + offset) < uint32(plane.width),
                                     as_pack<width>(image_of(a) + start + index_t(offset) * channels));
        EACH (v, width) sums[pixel][v] = fmaf(widen(element.at[v]), widen(weight.at[v]), sums[pixel][v]);
      }
    }
  }

  const auto place_of = [&](int pixel) {
    return Place{line * plane.windows_across + first + pixel, column, first + pixel < plane.windows_across,
                 true};
  };
  Epilogue epilogues[pixels];
  EACH (pixel, pixels) epilogues[pixel].fetch(a, place_of(pixel));
  EACH (pixel, pixels) {
    const Place place = place_of(pixel);
    Epilogue::Result results[width];
    epilogues[pixel].apply(a, place, sums[pixel], results);
    if (place.has_row) store_run(Epilogue::output(a) + (index_t(place.row) * channels + column), results);
  }
}
