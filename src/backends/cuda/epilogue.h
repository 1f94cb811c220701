#pragma once

#include "target/kernel.h"

namespace roost::cuda {

/// The product's epilogue with its bias spelled out. `sum` stands for the product without the bias.
Formula epilogue_with_bias(const ProductKernel& product, const std::vector<Argument>& arguments,
                           const Term& sum);

}  // namespace roost::cuda
