#include "ir/infer.h"

#include <algorithm>

#include "core/fail.h"
#include "ir/operator_table.h"

namespace roost {
namespace {

void expect(bool condition, std::string_view expectation) {
  if (!condition) fail<FormatError>("expected {}", expectation);
}

bool may_equal(const Size& a, const Size& b) { return !provably_le(a + 1, b) && !provably_le(b + 1, a); }

int category(DType dtype) {
  if (is_opaque(dtype)) return 0;
  return is_float(dtype) ? MapOpInfo::Floats : (is_integer(dtype) ? MapOpInfo::Integers : MapOpInfo::Bools);
}

/// The dtype and shape of each kind of node.
class Inference {
 public:
  explicit Inference(std::span<const Value> inputs) : inputs_(inputs) {}

  Type operator()(const op::Input& op) const { return contained(source(op.dtype, op.shape), op.container); }
  Type operator()(const op::Seed& /*op*/) const { return source(DType::Int64, {2}); }
  Type operator()(const op::Constant& op) const { return source(op.dtype, {}); }

  Type operator()(const op::Weight& op) const {
    expect(is_static(op.shape), "a weight of fixed shape");
    return source(op.dtype, op.shape);
  }

  Type operator()(const op::Literal& op) const {
    expect(op.tensor.device().is_host() && op.tensor.is_contiguous(), "a row-major host tensor");
    return source(op.tensor.dtype(), Shape(op.tensor.shape().begin(), op.tensor.shape().end()));
  }

  Type operator()(const op::Iota& op) const {
    expect(op.steps.size() == op.shape.size(), "a step for each axis");
    return source(DType::Int64, op.shape);
  }

  Type operator()(const op::Map& op) const {
    const MapOpInfo& facts = info(op.op);
    expect_count(facts.arity, facts.arity);
    const Value last = inputs_.back();
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const bool is_condition = op.op == MapOp::Where && i == 0;
      expect(inputs_[i]->shape() == last->shape(), "operands of one shape");
      expect(inputs_[i]->dtype() == (is_condition ? DType::Bool : last->dtype()),
             is_condition ? "a bool condition" : "operands of one dtype");
    }
    expect(op.op == MapOp::Where ||
               ((facts.operand_types & category(last->dtype())) != 0 && !is_opaque(op.result)),
           "a dtype that the operation is defined for");
    expect(op.op == MapOp::Cast || op.result == (facts.gives_bool ? DType::Bool : last->dtype()),
           "the result dtype that the operation gives");
    return {op.result, last->shape(), {}};
  }

  Type operator()(const op::Bitcast& op) const {
    for (const DType dtype : {only()->dtype(), op.result})
      expect(dtype != DType::Bool && dtype != DType::String, "numbers");
    expect(element_bytes(only()->dtype()) == element_bytes(op.result), "dtypes of one width");
    return {op.result, only()->shape(), {}};
  }

  Type operator()(const op::Reshape& op) const {
    expect(may_equal(element_count(only()->shape()), element_count(op.shape)), "the same number of elements");
    return like_operand(op.shape);
  }

  Type operator()(const op::Transpose& op) const {
    Shape shape;
    for (const int axis : op.order) {
      expect_axis(only(), axis);
      expect(std::ranges::count(op.order, axis) == 1, "each axis once");
      shape.push_back(only()->size(axis));
    }
    expect(std::ssize(shape) == only()->rank(), "each axis once");
    return like_operand(shape);
  }

  Type operator()(const op::Broadcast& op) const {
    const Value x = only();
    expect(x->rank() == 0 || x->rank() == std::ssize(op.shape), "equal ranks");
    for (int axis = 0; axis < x->rank(); ++axis) {
      expect(x->size(axis) == 1 || x->size(axis) == op.shape[axis], "each size to be kept or to be 1");
    }
    return like_operand(op.shape);
  }

  Type operator()(const op::Slice& op) const {
    expect_axis(only(), op.axis);
    Shape shape = only()->shape();
    if (op.length.lower_bound() > 0) {
      for (const Size& end : {op.start, op.start + (op.length - 1) * op.step}) {
        expect(end.upper_bound() >= 0 && !provably_le(shape[op.axis], end), "a slice inside the operand");
      }
    }
    shape[op.axis] = op.length;
    return like_operand(shape);
  }

  Type operator()(const op::Concat& op) const {
    expect(!inputs_.empty(), "at least one operand");
    expect_axis(inputs_[0], op.axis);
    Shape shape = inputs_[0]->shape();
    Size total = 0;
    for (const Value part : inputs_) {
      expect(part->rank() == std::ssize(shape) && part->dtype() == inputs_[0]->dtype(),
             "one rank and one dtype");
      shape[op.axis] = part->size(op.axis);
      expect(part->shape() == shape, "equal sizes on the other axes");
      total = total + part->size(op.axis);
    }
    shape[op.axis] = total;
    return like_operand(shape);
  }

  Type operator()(const op::Gather& /*op*/) const { return like_operand(picked_shape(1)); }

  Type operator()(const op::Scatter& op) const {
    const Shape picked = picked_shape(2);
    expect(inputs_[1]->shape() == picked && inputs_[1]->dtype() == inputs_[0]->dtype(),
           "updates of the data's dtype, one for each place");
    if (op.fold) expect_foldable(*op.fold);
    return inputs_[0]->type;
  }

  Type operator()(const op::Sort& /*op*/) const {
    expect(only()->rank() > 0 && !is_opaque(only()->dtype()), "numbers of rank 1 or more");
    return {DType::Int64, only()->shape(), {}};
  }

  Type operator()(const op::Reduce& op) const {
    expect_count(1, 1);
    expect_foldable(op.op);
    expect(std::ranges::adjacent_find(op.axes, std::greater_equal()) == op.axes.end(),
           "each axis once, in order");
    Shape shape = only()->shape();
    for (const int axis : op.axes) {
      expect_axis(only(), axis);
      shape[axis] = 1;
    }
    return like_operand(shape);
  }

  Type operator()(const op::Scan& op) const {
    expect_axis(only(), op.axis);
    expect_foldable(op.op);
    return only()->type;
  }

  Type operator()(const op::MatMul& op) const {
    expect_count(2, 3);
    const Value a = inputs_[0];
    const Value b = inputs_[1];
    expect(a->dtype() == b->dtype() && category(a->dtype()) > MapOpInfo::Bools, "numbers of one dtype");
    expect(arithmetic_type(op.result) == arithmetic_type(a->dtype()),
           "a result of the operands' arithmetic type");
    expect(a->rank() >= 2 && b->rank() >= 2, "matrices");
    Shape shape = a->shape();
    shape.back() = op.panels ? op.panels->columns : b->size(-1);
    Shape right = shape;
    right[right.size() - 2] = a->size(-1);
    if (op.panels) right = {ceil_div(op.panels->columns, op.panels->width), a->size(-1), op.panels->width};
    expect(b->shape() == right && (!op.panels || a->rank() == 2), "shapes [..., M, K] and [..., K, N]");
    expect_bias(shape.back());
    return {op.result, shape, {}};
  }

  Type operator()(const op::Conv& op) const {
    expect_count(2, 3);
    const Value x = inputs_[0];
    const Value w = inputs_[1];
    expect(x->dtype() == w->dtype() && category(x->dtype()) > MapOpInfo::Bools &&
               arithmetic_type(op.result) == arithmetic_type(x->dtype()),
           "numbers of one dtype");
    expect(x->rank() == std::ssize(op.window) + 2 && w->rank() > 0 && op.groups > 0,
           "a window for each axis of space");
    const Size columns = op.panels ? op.panels->columns : w->size(-1);
    Shape shape{x->size(0)};
    Shape filter;
    for (const op::WindowAxis& axis : op.window) {
      expect(axis.size > 0 && axis.stride > 0 && axis.dilation > 0, "positive sizes, strides and dilations");
      shape.push_back(axis.length);
      filter.emplace_back(axis.size);
    }
    filter.push_back(floor_div(x->size(-1), op.groups));
    if (op.panels) filter = {ceil_div(columns, op.panels->width), element_count(filter)};
    filter.push_back(op.panels ? op.panels->width : columns);
    expect(w->shape() == filter && mod(x->size(-1), op.groups) == 0 && mod(columns, op.groups) == 0,
           "shapes [N, ..., C] and [..., C / groups, O], with groups dividing C and O");
    expect_bias(columns);
    shape.push_back(columns);
    return {op.result, shape, {}};
  }

  Type operator()(const op::Attention& /*op*/) const {
    expect_count(3, 4);
    const Value q = inputs_[0];
    const Value k = inputs_[1];
    const Value v = inputs_[2];
    for (const Value x : {q, k, v}) {
      expect(x->rank() == 4 && is_float(x->dtype()) && x->dtype() == q->dtype(),
             "floats of rank 4 and one dtype");
    }
    expect(k->shape() == Shape{q->size(0), k->size(1), k->size(2), q->size(3)} &&
               v->shape() == Shape{q->size(0), k->size(1), k->size(2), v->size(3)} &&
               (q->size(2) == k->size(2) || exact_div(q->size(2), k->size(2))),
           "shapes [B, Q, H, D], [B, K, G, D] and [B, K, G, E], with G dividing H");
    if (inputs_.size() == 4) {
      expect(inputs_[3]->shape() == Shape{q->size(0), q->size(2), q->size(1), k->size(1)} &&
                 !is_integer(inputs_[3]->dtype()),
             "a bool or float mask of shape [B, H, Q, K]");
    }
    return like_operand({q->size(0), q->size(1), q->size(2), v->size(3)});
  }

  Type operator()(const op::Norm& /*op*/) const {
    expect_count(3, 3);
    expect(inputs_[0]->rank() > 0 && is_float(inputs_[0]->dtype()), "a float operand of rank 1 or more");
    for (const Value vector : inputs_.subspan(1)) {
      expect(vector->shape() == Shape{inputs_[0]->size(-1)} && is_float(vector->dtype()),
             "a float scale and shift of shape [N]");
    }
    return inputs_[0]->type;
  }

  Type operator()(const op::Softmax& op) const {
    expect_axis(only(), op.axis);
    expect(is_float(only()->dtype()), "a float operand");
    return only()->type;
  }

  Type operator()(const op::Transfer& /*op*/) const { return only()->type; }

  Type operator()(const op::Call& op) const {
    expect(op.pure || op.turn > 0, "a turn for a call that is not pure");
    for (const auto& entry : op.arguments) expect_operands(entry.second);
    for (const op::CallIndex& index : op.indices) expect_operands({op::CallOperand{index.operand}});
    return {DType::Bool, {0}, {}};
  }

  Type operator()(const op::Control& op) const {
    for (const auto& entry : op.arguments) expect_operands(entry.second);
    return {DType::Bool, {0}, {}};
  }

  Type operator()(const op::Result& op) const {
    const std::span<const op::CallResult> results = results_of(*only());
    expect(op.index >= 0 && op.index < std::ssize(results), "a result of a call");
    return contained({results[op.index].dtype, results[op.index].shape, {}}, results[op.index].container);
  }

 private:
  /// Of what the operands from `first_index` on pick from the first.
  Shape picked_shape(int first_index) const {
    expect(std::ssize(inputs_) > first_index && std::ssize(inputs_) - first_index <= inputs_[0]->rank(),
           "one index for each leading axis");
    const auto indices = inputs_.subspan(first_index);
    Shape shape = indices[0]->shape();
    for (const Value index : indices) {
      expect(index->dtype() == DType::Int64 && index->shape() == shape, "int64 indices of one shape");
    }
    shape.insert(shape.end(), inputs_[0]->shape().begin() + std::ssize(indices), inputs_[0]->shape().end());
    return shape;
  }
  static Type contained(Type type, Container container) {
    expect(container == Container::Tensor || type.shape.empty(), "no shape for a sequence or an optional");
    type.container = container;
    return type;
  }
  void expect_bias(const Size& columns) const {
    expect(inputs_.size() < 3 || (inputs_[2]->shape() == Shape{columns} && is_float(inputs_[2]->dtype())),
           "a float bias with one value for each column");
  }
  void expect_operands(const op::CallArgument& argument) const {
    if (const auto* operand = std::get_if<op::CallOperand>(&argument.held))
      expect(operand->position >= 0 && operand->position < std::ssize(inputs_),
             "an operand at each position");
    if (const auto* list = std::get_if<std::vector<op::CallArgument>>(&argument.held)) {
      for (const op::CallArgument& element : *list) expect_operands(element);
    }
  }
  void expect_count(int least, int most) const {
    expect(std::ssize(inputs_) >= least && std::ssize(inputs_) <= most, "another number of operands");
  }
  static void expect_axis(Value x, int axis) {
    expect(axis >= 0 && axis < x->rank(), "an axis of the operand");
  }
  void expect_foldable(ReduceOp op) const {
    expect((info(combiner(op)).operand_types & category(inputs_[0]->dtype())) != 0, "numbers");
  }

  Value only() const {
    expect_count(1, 1);
    return inputs_[0];
  }
  Type source(DType dtype, const Shape& shape) const {
    expect_count(0, 0);
    return {dtype, shape, {}};
  }
  Type like_operand(const Shape& shape) const { return {inputs_[0]->dtype(), shape, {}}; }

  std::span<const Value> inputs_;
};

/// A node joins an operand that is on the host; placement brings the other operands there.
Device infer_device(const Operator& op, std::span<const Value> inputs, const Device& source_device) {
  if (const auto* transfer = std::get_if<op::Transfer>(&op)) return transfer->device;
  // What a Control gives lies where the nodes after it want it.
  if (inputs.empty() || std::holds_alternative<op::Control>(op)) return source_device;
  const bool on_host = std::ranges::any_of(inputs, [](Value input) { return input->type.device.is_host(); });
  return on_host ? Device() : inputs[0]->type.device;
}

}  // namespace

Type infer_type(const Operator& op, std::span<const Value> inputs, const Device& device) {
  const auto is_tensor = [](Value input) { return input->type.container == Container::Tensor; };
  expect(std::holds_alternative<op::Control>(op) || std::ranges::all_of(inputs, is_tensor), "tensors");
  Type type = std::visit(Inference(inputs), op);
  carrier(type.dtype);
  expect(std::ranges::all_of(type.shape, [](const Size& size) { return size.upper_bound() >= 0; }),
         "no negative size");
  type.device = type.dtype == DType::String ? Device() : infer_device(op, inputs, device);
  return type;
}

}  // namespace roost
