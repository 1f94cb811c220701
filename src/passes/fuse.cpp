#include "passes/fuse.h"

#include <algorithm>

#include "ir/rewrite.h"
#include "passes/fusion/grouping.h"
#include "passes/fusion/kernel_builder.h"
#include "passes/fusion/merge_axes.h"
#include "passes/schedule.h"

namespace roost {
namespace {

class PlanBuilder {
 public:
  explicit PlanBuilder(const Graph& graph)
      : graph_(graph), uses_(graph), groups_(group_nodes(graph)), buffers_(graph.nodes.size(), -1) {}

  Plan run() && {
    plan_.symbols = graph_.symbols;
    plan_.requirements = graph_.requirements;
    for (const Value input : graph_.inputs) {
      plan_.inputs.push_back(
          {input->as<op::Input>()->name, input->dtype(), input->shape(), input->type.device});
      buffers_[input->id] = add_buffer(BufferRole::Input, input);
    }
    const std::vector<std::pair<Value, int>> copies = add_outputs();
    plan_.buffers.push_back({BufferRole::Fault, Device(), DType::Int64, sizeof(Fault) / sizeof(int64_t)});

    for (const auto& node : graph_.nodes) {
      if (!groups_[node->id].stored || node->is<op::Input>() || node->is<op::Result>()) continue;
      if (node->is<op::Call>()) {
        add_call(node.get());
        continue;
      }
      if (node->is<op::Seed>()) {
        buffers_[node->id] = add_buffer(BufferRole::Seed, node.get());
        continue;
      }
      const auto* weight = node->as<op::Weight>();
      if (buffers_[node->id] < 0) {
        buffers_[node->id] =
            add_buffer(weight != nullptr ? BufferRole::Weight : BufferRole::Temporary, node.get());
      }
      if (weight != nullptr) {
        plan_.buffers.back().name = weight->name;
      } else if (element_count(node->shape()) != 0) {
        add_steps(node.get());
      }
    }
    for (const auto& [value, buffer] : copies) add_loop(value, nullptr, buffer, value->shape());
    plan_.steps = schedule(std::move(tasks_));
    return std::move(plan_);
  }

 private:
  int add_buffer(BufferRole role, Value value) {
    plan_.buffers.push_back({role, value->type.device, value->dtype(), element_count(value->shape())});
    return static_cast<int>(plan_.buffers.size()) - 1;
  }

  /// A value is computed straight into its output. Returns those that have other memory already.
  std::vector<std::pair<Value, int>> add_outputs() {
    std::vector<Output> outputs = graph_.outputs;
    std::ranges::stable_partition(outputs, [](const Output& output) { return !output.updates; });
    std::vector<std::pair<Value, int>> copies;
    for (const auto& [name, value, updates] : outputs) {
      plan_.outputs.push_back({name, value->dtype(), value->shape(), value->type.device});
      if (updates)
        plan_.updated_inputs.push_back(std::ranges::find(plan_.inputs, *updates, &TensorInfo::name) -
                                       plan_.inputs.begin());
      const Value base = skip_reshapes(value);
      const int buffer = add_buffer(BufferRole::Output, value);
      if (buffers_[base->id] >= 0 || base->is<op::Weight>() || base->is<op::Seed>()) {
        copies.emplace_back(base, buffer);
      } else {
        buffers_[base->id] = buffer;
      }
    }
    return copies;
  }

  void add_steps(Value root) {
    const Grouping& group = groups_[root->id];
    const int buffer = buffers_[root->id];
    if (root->is<op::Transfer>()) {
      tasks_.push_back({TransferStep{buffers_[group.operand_bases[0]->id], buffer}, {buffer}});
    } else if (root->is<op::Attention>()) {
      add_attention(root);
    } else if (root->is<op::Sort>() || root->is<op::Scatter>()) {
      add_ordering(root);
    } else if (group.product != nullptr) {
      add_product(group.product, root);
    } else if (group.rows) {
      add_row_loop(root, *group.rows);
    } else if (is_written_in_parts(*root)) {
      const int axis = root->as<op::Concat>()->axis;
      Size start = 0;
      for (const Value part : root->inputs) {
        add_loop(part, nullptr, buffer, root->shape(), start * dense_strides(root->shape())[axis]);
        start = start + part->size(axis);
      }
    } else {
      add_loop(root, root, buffer, root->shape());
    }
  }

  /// Writes `value` into a buffer laid out as `layout`, from `offset` on.
  void add_loop(Value value, Value root, int buffer, const Shape& layout, const Size& offset = 0) {
    if (element_count(value->shape()) == 0) return;
    const Shape extents = value->rank() == 0 ? Shape{1} : value->shape();
    KernelBuilder builder(plan_, buffers_, root, static_cast<int>(extents.size()));
    const Coordinates position = index_variables(value->shape());
    builder.store(value, position, buffer, offset + flatten(position, layout));
    finish_loop(buffer, extents, std::move(builder));
  }

  /// The loop's last axis runs over the axes that are reduced or scanned.
  void add_row_loop(Value root, const Rows& rows) {
    const auto is_folded = [&](int axis) { return std::ranges::count(rows.axes, axis) > 0; };
    Shape extents;
    Shape row;
    for (int axis = 0; axis < root->rank(); ++axis)
      (is_folded(axis) ? row : extents).push_back(rows.shape[axis]);
    extents.push_back(element_count(row));
    const Coordinates variables = index_variables(extents);
    const Coordinates in_row = unflatten(variables.back(), row);

    Coordinates position;
    for (size_t kept = 0, folded = 0; kept + folded < rows.shape.size();) {
      position.push_back(is_folded(static_cast<int>(kept + folded)) ? in_row[folded++] : variables[kept++]);
    }
    KernelBuilder builder(plan_, buffers_, root, static_cast<int>(extents.size()));
    builder.set_row_position(position);
    const bool per_row = root->shape() != rows.shape;
    if (per_row) {
      for (const int axis : rows.axes) position[axis] = 0;
    }
    builder.store(root, position, buffers_[root->id], flatten(position, root->shape()), per_row);
    finish_loop(buffers_[root->id], extents, std::move(builder));
  }

  void finish_loop(int buffer, const Shape& extents, KernelBuilder builder) {
    LoopKernel loop{extents, builder.take_formula()};
    merge_axes(loop);
    add_kernel(buffer, std::move(builder).finish(std::move(loop)));
  }

  std::vector<View> operand_views(KernelBuilder& builder, Value node) {
    builder.note_source(node);
    std::vector<View> views;
    for (size_t i = 0; i < node->inputs.size(); ++i)
      views.push_back(builder.view(node->inputs[i], groups_[node->id].operand_bases[i]));
    return views;
  }

  void add_product(Value product, Value root) {
    const auto* conv = product->as<op::Conv>();
    Shape extents = product->shape();
    if (conv != nullptr)
      extents = {element_count(std::span(extents).first(extents.size() - 1)), extents.back()};
    KernelBuilder builder(plan_, buffers_, root, static_cast<int>(extents.size()));
    const std::vector<View> views = operand_views(builder, product);
    const Size offset = flatten(index_variables(extents), extents);
    const Coordinates position = unflatten(offset, root->shape());
    builder.set_offset(root->shape(), position, offset);
    builder.store(root, position, buffers_[root->id], offset);
    const op::MatMul attributes =
        conv != nullptr ? op::MatMul{conv->result, conv->tf32, conv->panels} : *product->as<op::MatMul>();
    ProductKernel kernel{attributes, extents, views[0], views[1], std::nullopt, builder.take_formula()};
    if (views.size() > 2) kernel.bias = views[2];
    if (conv != nullptr) kernel.convolution = *conv;
    add_kernel(buffers_[root->id], std::move(builder).finish(std::move(kernel)));
  }

  void add_attention(Value node) {
    KernelBuilder builder(plan_, buffers_, node, 0);
    const std::vector<View> views = operand_views(builder, node);
    AttentionKernel kernel{*node->as<op::Attention>(),          views[0], views[1], views[2], std::nullopt,
                           builder.argument(buffers_[node->id])};
    if (views.size() > 3) kernel.mask = views[3];
    add_kernel(buffers_[node->id], std::move(builder).finish(std::move(kernel)));
  }

  void add_ordering(Value node) {
    KernelBuilder builder(plan_, buffers_, node, 0);
    builder.note_source(node);
    std::vector<int> operands;
    for (const Value base : groups_[node->id].operand_bases)
      operands.push_back(builder.argument(buffers_[base->id]));
    const int output = builder.argument(buffers_[node->id]);
    decltype(Kernel::work) work;
    if (const auto* sort = node->as<op::Sort>()) {
      const Size rows = element_count(std::span(node->shape()).first(node->rank() - 1));
      work = SortKernel{sort->descending, rows, node->size(-1), operands[0], output};
    } else {
      work = ScatterKernel{node->as<op::Scatter>()->fold,
                           node->size(0),
                           node->inputs[1]->size(0),
                           node->size(1),
                           operands[0],
                           operands[1],
                           operands[2],
                           output};
    }
    add_kernel(buffers_[node->id], std::move(builder).finish(std::move(work)));
  }

  void add_kernel(int buffer, Kernel kernel) {
    Segment segment{plan_.buffers[buffer].device, {}};
    segment.kernels.push_back(std::move(kernel));
    tasks_.push_back({std::move(segment), {buffer}});
  }

  void add_call(Value node) {
    const op::Call& call = *node->as<op::Call>();
    BoundCall bound{call, node->source.empty() ? call.name : node->source, {}, {}};
    for (size_t i = 0; i < node->inputs.size(); ++i)
      bound.operands.push_back({buffers_[groups_[node->id].operand_bases[i]->id], node->inputs[i]->shape()});
    for (const op::CallResult& result : call.results) bound.results.push_back({-1, result.shape});

    std::vector<int> written;
    for (const Value result : uses_.readers(node)) {
      int& buffer = buffers_[result->id];
      if (buffer < 0) buffer = add_buffer(BufferRole::Temporary, result);
      written.push_back(bound.results[result->as<op::Result>()->index].buffer = buffer);
    }
    // A kernel writes every result, whether or not it is read.
    for (size_t i = 0; i < call.results.size() && call.framework.empty(); ++i) {
      if (bound.results[i].buffer >= 0) continue;
      bound.results[i].buffer = static_cast<int>(plan_.buffers.size());
      plan_.buffers.push_back({BufferRole::Temporary, node->type.device, call.results[i].dtype,
                               element_count(call.results[i].shape)});
    }
    tasks_.push_back({CallSegment{node->type.device, {std::move(bound)}}, std::move(written)});
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<Grouping> groups_;
  std::vector<int> buffers_;
  std::vector<Task> tasks_;
  Plan plan_;
};

}  // namespace

Plan fuse(const Graph& graph) { return PlanBuilder(graph).run(); }

}  // namespace roost
