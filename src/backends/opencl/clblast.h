#pragma once

#include "backends/codegen/library_product.h"
#include "backends/opencl/hardware.h"

namespace roost::opencl {

/// Has CLBlast compile what the product needs at any of its sizes. Throws DeviceError if CLBlast is missing.
void prepare_product(const Hardware& hardware, const codegen::LibraryProduct& product);

/// Queues the product, whose operands and sums are all Float32 or all Float64.
void queue_product(const Hardware& hardware, const codegen::LibraryProduct& product, const Frame& frame);

}  // namespace roost::opencl
