#pragma once

#include <optional>

#include "backends/cuda/candidates.h"

namespace roost::cuda {

/// Backend::convolution_alignment.
int64_t convolution_alignment(const Node& node, int architecture);

/// For any node. The kernel takes its weights as one panel.
bool suits_depthwise_kernel(const Node& node);
void add_depthwise(const ProductKernel& product, CandidateBuilder& builder);

/// Nothing if the tensor copy engine cannot follow these windows.
std::optional<ImageWindows> image_windows(const op::Conv& conv, const Shape& image);

/// What kernels/windows.cuh expects. It follows the declaration of `Arguments`.
std::string window_code(const op::Conv& conv, const Shape& image);

}  // namespace roost::cuda
