#pragma once

#include <nanobind/nanobind.h>

#include "roost/onnx.h"

/// The weights that Python hands over: a dict of tensors from any library, or the path of a file.
namespace roost::python {

/// They borrow from the dict, and the work that was queued on them is done.
WeightSources sources_in(const nanobind::dict& tensors);

/// `own` has the names of the graph's nodes. `supplied` takes precedence and has names as users do.
Engine compile_with(const Graph& graph, const nanobind::dict& own, nanobind::handle supplied,
                    const CompileOptions& options);

/// Under the model's own names.
TensorMap onnx_weights(const OnnxModel& model, nanobind::handle supplied);

/// Gives the updated and the unchanged names.
nanobind::tuple refit(const Engine& engine, nanobind::handle weights, const RefitOptions& options);
void set_adapter(const Engine& engine, nanobind::handle adapter, double scale);

/// `labels` maps each of the model's names to the first for the same memory. `fixed` are literals.
void name_weights(Graph& graph, const nanobind::dict& labels, const nanobind::dict& fixed);

}  // namespace roost::python
