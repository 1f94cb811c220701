#pragma once

#include "backends/cpu/step.h"
#include "roost/graph.h"

/// The convolutions that are not products of a matrix of windows.
namespace roost::cpu {

/// For any node. The kernel takes its weights as one panel.
bool suits_depthwise_kernel(const Node& node);
bool is_depthwise(const ProductKernel& kernel);
StepMaker compile_depthwise(const ProductKernel& kernel, const std::vector<Argument>& arguments);

bool suits_winograd(const ProductKernel& kernel, const std::vector<Argument>& arguments);
StepMaker compile_winograd(const ProductKernel& kernel, const std::vector<Argument>& arguments);

}  // namespace roost::cpu
