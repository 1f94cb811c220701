#include "ir/print.h"

#include <fmt/core.h>

#include "core/overloaded.h"
#include "core/text.h"
#include "roost/graph.h"

namespace roost {
namespace {

std::string axes_text(const std::vector<int>& axes) { return to_string(Extents(axes.begin(), axes.end())); }

std::string value_name(Value value) { return fmt::format("%{}", value->id); }

std::string matmul_text(const op::MatMul& op) {
  std::string text = op.tf32 ? "matmul tf32" : "matmul";
  if (op.panels) text += fmt::format("(columns={}, panel_width={})", op.panels->columns, op.panels->width);
  return text;
}

std::string conv_text(const op::Conv& op) {
  const auto axis_text = [](const op::WindowAxis& axis) {
    return fmt::format("{} by {} every {} from {}", axis.size, axis.dilation, axis.stride,
                       to_string(-axis.before));
  };
  return fmt::format("conv{}({}, groups={})", op.tf32 ? " tf32" : "", join(op.window, ", ", axis_text),
                     op.groups);
}

std::string attention_text(const op::Attention& op) {
  return fmt::format(
      "attention{}(scale={}{}{})", op.tf32 ? " tf32" : "", op.scale,
      op.causal_offset ? ", causal_offset=" + to_string(*op.causal_offset) : "",
      op.average_masked_rows ? ", masked_rows=mean" : (op.zero_masked_rows ? "" : ", masked_rows=nan"));
}

}  // namespace

std::string to_string(const Scalar& value) {
  return std::visit([](auto held) { return fmt::format("{}", held); }, value);
}

std::string to_string(const Operator& op) {
  using std::string;
  return std::visit(
      Overloaded{
          [](const op::Input& input) { return fmt::format("input({})", input.name); },
          [](const op::Weight& weight) { return fmt::format("weight({})", weight.name); },
          [](const op::Constant& constant) { return fmt::format("constant({})", to_string(constant.value)); },
          [](const op::Literal&) { return string("literal"); },
          [](const op::Iota& iota) {
            return fmt::format("iota(start={}, steps={})", to_string(iota.start), to_string(iota.steps));
          },
          [](const op::Map& map) { return to_string(map.op); },
          [](const op::Reshape& reshape) { return fmt::format("reshape({})", to_string(reshape.shape)); },
          [](const op::Transpose& transpose) {
            return fmt::format("transpose({})", axes_text(transpose.order));
          },
          [](const op::Broadcast& broadcast) {
            return fmt::format("broadcast({})", to_string(broadcast.shape));
          },
          [](const op::Slice& slice) {
            return fmt::format("slice(axis={}, start={}, length={}, step={})", slice.axis,
                               to_string(slice.start), to_string(slice.length), slice.step);
          },
          [](const op::Concat& concat) { return fmt::format("concat(axis={})", concat.axis); },
          [](const op::Gather&) { return string("gather"); },
          [](const op::Reduce& reduce) {
            return fmt::format("reduce({}, axes={})", to_string(reduce.op), axes_text(reduce.axes));
          },
          [](const op::Scan& scan) {
            return fmt::format("scan({}, axis={})", to_string(scan.op), scan.axis);
          },
          [](const op::MatMul& matmul) { return matmul_text(matmul); },
          [](const op::Attention& attention) { return attention_text(attention); },
          [](const op::Norm& norm) {
            return fmt::format("{}_norm(epsilon={})", norm.centered ? "layer" : "rms", norm.epsilon);
          },
          [](const op::Softmax& softmax) { return fmt::format("softmax(axis={})", softmax.axis); },
          [](const op::Transfer& transfer) {
            return fmt::format("transfer({})", to_string(transfer.device));
          },
          [](const op::Call& call) { return fmt::format("call({})", call.name); },
          [](const op::Control& control) { return fmt::format("control({})", control.name); },
          [](const op::Seed&) { return string("seed"); },
          [](const op::Bitcast&) { return string("bitcast"); },
          [](const op::Scatter& scatter) {
            return scatter.fold ? "scatter " + to_string(*scatter.fold) : "scatter";
          },
          [](const op::Sort& sort) { return string(sort.descending ? "sort descending" : "sort"); },
          [](const op::Conv& conv) { return conv_text(conv); },
          [](const op::Result& result) { return fmt::format("result({})", result.index); },
      },
      op);
}

std::string to_string(const Type& type) {
  if (type.container != Container::Tensor)
    return fmt::format("{} of {}", to_string(type.container), to_string(type.dtype));
  return fmt::format("{}{} on {}", to_string(type.dtype), to_string(type.shape), to_string(type.device));
}

std::string to_string(const Node& node) {
  return fmt::format("{} = {}{}{} : {}{}{}", value_name(&node), to_string(node.op),
                     node.inputs.empty() ? "" : " ", join(node.inputs, ", ", value_name),
                     to_string(node.type), node.source.empty() ? "" : "  # ", node.source);
}

std::string to_string(const Graph& graph) {
  std::string text;
  for (const FactorPtr& symbol : graph.symbols) {
    text += fmt::format("symbol {} in [{}, {}]\n", symbol->name, symbol->range.min, symbol->range.max);
  }
  for (const Requirement& requirement : graph.requirements)
    text += "require " + requirement.description + "\n";
  for (const auto& node : graph.nodes) text += to_string(*node) + "\n";
  for (const Output& output : graph.outputs) {
    text += fmt::format("output {} = {}{}\n", output.name, value_name(output.value),
                        output.updates ? ", updates " + *output.updates : "");
  }
  return text;
}

}  // namespace roost
