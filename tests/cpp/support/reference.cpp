#include "support/reference.h"

#include <algorithm>
#include <functional>

#include "ir/decompose.h"
#include "ir/operator_table.h"
#include "roost/error.h"
#include "support/scalar_reference.h"

namespace roost::testing {
namespace {

/// Row-major elements.
struct Array {
  Extents shape;
  std::vector<Scalar> elements;
};
using Arrays = std::map<std::string, Array>;

int64_t product_of(const Extents& shape, size_t first, size_t last) {
  int64_t count = 1;
  for (size_t axis = first; axis < last; ++axis) count *= shape[axis];
  return count;
}

Extents strides_of(const Extents& shape) {
  Extents strides;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    strides.push_back(product_of(shape, axis + 1, shape.size()));
  }
  return strides;
}

/// Strides under which every position along an axis of size 1 is the same element.
Extents stretching_strides(const Extents& shape) {
  Extents strides = strides_of(shape);
  for (size_t axis = 0; axis < shape.size(); ++axis) strides[axis] *= shape[axis] == 1 ? 0 : 1;
  return strides;
}

/// start + sum(steps[axis] * index[axis]) at each position of `shape`.
std::vector<int64_t> offsets(const Extents& shape, int64_t start, const Extents& steps) {
  std::vector<int64_t> all = {start};
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    std::vector<int64_t> finer;
    for (int64_t base : all) {
      for (int64_t i = 0; i < shape[axis]; ++i) finer.push_back(base + i * steps[axis]);
    }
    all = std::move(finer);
  }
  return all;
}

Array array_of(const Tensor& tensor) {
  Array array{tensor.shape(), {}};
  const int64_t count = tensor.element_count();
  for (int64_t i = 0; i < count; ++i) array.elements.push_back(tensor.at(i));
  return array;
}

std::vector<double> reals_of(const Array& array) {
  std::vector<double> reals;
  for (const Scalar& element : array.elements) reals.push_back(scalar_as<double>(element));
  return reals;
}

Arrays run(const Graph& graph, const Arrays& named, const std::vector<int64_t>& symbols);

/// Computes the elements of one node.
struct NodeEvaluator {
  const Node& node;
  const std::vector<const Array*>& in;
  const Arrays& named;
  const std::vector<int64_t>& symbols;
  Extents shape = roost::evaluate(node.shape(), symbols);
  int64_t count = product_of(shape, 0, shape.size());
  std::vector<Scalar> out = {};

  void pick(int64_t start, const Extents& steps) {
    for (int64_t offset : offsets(shape, start, steps)) out.push_back(in[0]->elements.at(offset));
  }

  void operator()(const op::Input& op) { out = named.at(op.name).elements; }
  void operator()(const op::Weight& op) { out = named.at(op.name).elements; }
  void operator()(const op::Literal& op) { out = array_of(op.tensor).elements; }
  void operator()(const op::Reshape&) { out = in[0]->elements; }
  void operator()(const op::Transfer&) { out = in[0]->elements; }
  void operator()(const op::Call& op) { throw UnsupportedError(op.name + " has no reference"); }
  void operator()(const op::Result&) {}

  void operator()(const op::Constant& op) {
    out = {convert(op.value, is_float(op.dtype) ? arithmetic_type(op.dtype) : op.dtype)};
  }

  void operator()(const op::Iota& op) {
    for (int64_t value : offsets(shape, op.start.evaluate(symbols), roost::evaluate(op.steps, symbols))) {
      out.emplace_back(value);
    }
  }

  void operator()(const op::Map& op) {
    const DType from = node.inputs[0]->dtype();
    const bool widens_float = is_float(from) && converts_exactly(from, op.result);
    for (int64_t i = 0; i < count; ++i) {
      const Scalar& first = in[0]->elements[i];
      if (op.op == MapOp::Cast) {
        out.push_back(widens_float ? first : convert(first, op.result));
      } else if (op.op == MapOp::Where) {
        out.push_back(in[std::get<bool>(first) ? 1 : 2]->elements[i]);
      } else {
        out.push_back(apply(op.op, from, first, in.back()->elements[i]));
      }
    }
  }

  void operator()(const op::Transpose& op) {
    Extents steps;
    for (int axis : op.order) steps.push_back(strides_of(in[0]->shape)[axis]);
    pick(0, steps);
  }

  void operator()(const op::Broadcast&) {
    Extents steps = stretching_strides(in[0]->shape);
    steps.resize(shape.size());
    pick(0, steps);
  }

  void operator()(const op::Slice& op) {
    Extents steps = strides_of(in[0]->shape);
    const int64_t start = op.start.evaluate(symbols) * steps[op.axis];
    steps[op.axis] *= op.step;
    pick(start, steps);
  }

  void append(const Array& from, int64_t first, int64_t length) {
    out.insert(out.end(), from.elements.begin() + first, from.elements.begin() + first + length);
  }

  void operator()(const op::Concat& op) {
    for (int64_t outer = 0; outer < product_of(shape, 0, op.axis); ++outer) {
      for (const Array* part : in) {
        const int64_t length = product_of(part->shape, op.axis, shape.size());
        append(*part, outer * length, length);
      }
    }
  }

  void operator()(const op::Gather&) {
    const Extents strides = strides_of(in[0]->shape);
    for (size_t i = 0; i < in[1]->elements.size(); ++i) {
      int64_t first = 0;
      for (size_t axis = 0; axis + 1 < in.size(); ++axis) {
        const int64_t index = std::get<int64_t>(in[axis + 1]->elements[i]);
        if (index < 0 || index >= in[0]->shape[axis]) throw InputError("an index is out of range");
        first += index * strides[axis];
      }
      append(*in[0], first, strides[in.size() - 2]);
    }
  }

  void operator()(const op::Reduce& op) {
    out.assign(count, convert(identity(op.op, node.dtype()), node.dtype()));
    const std::vector<int64_t> targets = offsets(in[0]->shape, 0, stretching_strides(shape));
    for (size_t i = 0; i < targets.size(); ++i) {
      out[targets[i]] = apply(combiner(op.op), node.dtype(), out[targets[i]], in[0]->elements[i]);
    }
  }

  void operator()(const op::Scan& op) {
    const int64_t stride = strides_of(shape)[op.axis];
    out = in[0]->elements;
    for (int64_t i = 0; i < count; ++i) {
      if (i / stride % shape[op.axis] == 0) continue;
      out[i] = apply(combiner(op.op), node.dtype(), out[i - stride], out[i]);
    }
  }

  void operator()(const op::MatMul& op) {
    if (!is_float(node.inputs[0]->dtype())) return run_decomposed(op);
    const int64_t rows = shape[shape.size() - 2];
    const int64_t columns = shape.back();
    const int64_t depth = in[0]->shape.back();
    const int64_t width = op.panels ? op.panels->width : columns;
    const std::vector<double> a = reals_of(*in[0]);
    const std::vector<double> b = reals_of(*in[1]);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = i / columns;
      const int64_t column = i % columns;
      const int64_t matrix = op.panels ? column / width : row / rows;
      const double* left = a.data() + row * depth;
      const double* right = b.data() + matrix * depth * width;
      double sum = in.size() > 2 ? scalar_as<double>(in[2]->elements[column]) : 0;
      for (int64_t k = 0, at = column % width; k < depth; ++k, at += width) sum += left[k] * right[at];
      out.emplace_back(sum);
    }
  }

  void operator()(const op::Conv& op) {
    const Extents& image = in[0]->shape;
    const Extents image_strides = strides_of(image);
    const Extents strides = strides_of(shape);
    const int64_t columns = shape.back();
    const int64_t channels = image.back() / op.groups;
    const int64_t places = product_of(in[1]->shape, 0, op.window.size());
    const std::vector<double> x = reals_of(*in[0]);
    const std::vector<double> w = reals_of(*in[1]);
    for (int64_t i = 0; i < count; ++i) {
      const int64_t column = i % columns;
      double sum = in.size() > 2 ? scalar_as<double>(in[2]->elements[column]) : 0;
      for (int64_t place = 0; place < places; ++place) {
        int64_t at = i / strides[0] * image_strides[0] + column / (columns / op.groups) * channels;
        bool is_inside = true;
        for (int64_t axis = std::ssize(op.window), rest = place; axis > 0; rest /= op.window[--axis].size) {
          const op::WindowAxis& window = op.window[axis - 1];
          const int64_t position = i / strides[axis] % shape[axis] * window.stride -
                                   window.before.evaluate(symbols) + rest % window.size * window.dilation;
          is_inside &= position >= 0 && position < image[axis];
          at += position * image_strides[axis];
        }
        for (int64_t k = 0; k < channels && is_inside; ++k)
          sum += x[at + k] * w[(place * channels + k) * columns + column];
      }
      out.push_back(is_float(op.result) ? Scalar(sum) : convert(sum, op.result));
    }
  }

  void operator()(op::Attention op) {
    if (op.causal_offset) op.causal_offset = op.causal_offset->evaluate(symbols);
    run_decomposed(op);
  }
  void operator()(const op::Norm& op) { run_decomposed(op); }
  void operator()(const op::Softmax& op) { run_decomposed(op); }
  void operator()(const auto& /*other*/) { throw UnsupportedError("no reference for " + to_string(node)); }

  void run_decomposed(const Operator& op) {
    GraphBuilder builder;
    std::vector<Value> inputs;
    Arrays arguments;
    for (size_t i = 0; i < in.size(); ++i) {
      const DType dtype = node.inputs[i]->dtype();
      inputs.push_back(builder.input(std::to_string(i), is_float(dtype) ? DType::Float64 : dtype,
                                     Shape(in[i]->shape.begin(), in[i]->shape.end())));
      arguments[std::to_string(i)] = *in[i];
    }
    builder.output("result", decompose(builder, op, inputs));
    out = std::move(run(std::move(builder).finish(), arguments, {}).at("result").elements);
  }
};

Arrays run(const Graph& graph, const Arrays& named, const std::vector<int64_t>& symbols) {
  std::vector<Array> values(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    std::vector<const Array*> operands;
    for (Value input : node->inputs) operands.push_back(&values[input->id]);
    NodeEvaluator evaluator{*node, operands, named, symbols};
    std::visit(evaluator, node->op);
    values[node->id] = {evaluator.shape, std::move(evaluator.out)};
  }
  Arrays outputs;
  for (const Output& output : graph.outputs) outputs[output.name] = values[output.value->id];
  return outputs;
}

/// Finds each symbol from an input size that has no later symbol in it.
std::vector<int64_t> find_symbols(const Graph& graph, const Arrays& named) {
  std::vector<int64_t> symbols;
  for (const FactorPtr& symbol : graph.symbols) {
    const auto is_later = [&](const Factor& factor) {
      return factor.kind == Factor::Kind::Symbol && factor.id > symbol->id;
    };
    const auto fits = [&](Value input) {
      const Extents& found = named.at(input->as<op::Input>()->name).shape;
      return std::ranges::equal(input->shape(), found, [&](const Size& size, int64_t extent) {
        return size.contains(is_later) || size.evaluate(symbols) == extent;
      });
    };
    symbols.push_back(symbol->range.min);
    while (!std::ranges::all_of(graph.inputs, fits)) {
      if (++symbols.back() > symbol->range.max) throw InputError("no value of " + symbol->name + " fits");
    }
  }
  return symbols;
}

}  // namespace

TensorMap evaluate(const Graph& graph, const TensorMap& inputs_and_weights) {
  Arrays named;
  for (const auto& [name, tensor] : inputs_and_weights) named[name] = array_of(tensor);
  const Arrays results = run(graph, named, find_symbols(graph, named));
  TensorMap outputs;
  for (const Output& output : graph.outputs) {
    const Array& result = results.at(output.name);
    outputs[output.name] = Tensor::of(output.value->dtype(), result.shape, result.elements);
  }
  return outputs;
}

}  // namespace roost::testing
