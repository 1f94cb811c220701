// A stand-in for the CUDA driver that shows eight devices and refuses whatever is used under the wrong one.
// With a GPU it forwards to the real driver, with a context for each index, so real kernels run as cuda:4.
// Without one it keeps memory on the host and skips the kernels. ROOST_CUDA_DRIVER makes Roost load it.
#pragma once

#include <cstdint>

extern "C" {
/// Whether kernels really run.
bool stand_in_has_gpu();
/// A bit for each device that has been worked on since the last time that this was asked.
uint32_t stand_in_take_touched_devices();
/// How many uses under the wrong device have been refused since the last time that this was asked.
int stand_in_take_violations();
}
