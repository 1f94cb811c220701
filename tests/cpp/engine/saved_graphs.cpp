#include "engine/saved_graphs.h"

#include <limits>

#include "ir/operator_table.h"

namespace roost::testing {
namespace {

constexpr DType f32 = DType::Float32;

Tensor counting(DType dtype, const Extents& shape) {
  std::vector<Scalar> values(Tensor::view(nullptr, dtype, shape).element_count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i % 7) * 0.5;
  return Tensor::of(dtype, shape, values);
}

void add_maps(GraphBuilder& b, Value x) {
  const Value whole = b.cast(b.map(MapOp::Mul, x, 4.0), DType::Int32);
  std::vector<Value> results;
  using enum MapOp;
  for (const MapOp op :
       {Neg,   Abs,   Not,   Exp,       Expm1,      Log,  Log1p, Sqrt,    Rsqrt, Sin,      Cos,   Tan,
        Asin,  Acos,  Atan,  Sinh,      Cosh,       Tanh, Erf,   Sigmoid, Gelu,  GeluTanh, Floor, Ceil,
        Trunc, Round, IsNan, Add,       Sub,        Mul,  Div,   Rem,     Pow,   Atan2,    Min,   Max,
        And,   Or,    Xor,   ShiftLeft, ShiftRight, Eq,   Ne,    Lt,      Le}) {
    const Value operand = (info(op).operand_types & MapOpInfo::Floats) != 0 ? x : whole;
    results.push_back(b.cast(info(op).arity == 1 ? b.map(op, {operand}) : b.map(op, operand, 2.0), f32));
  }
  results.push_back(b.map(
      Where,
      {b.map(Lt, x, 1.0), b.constant(-std::numeric_limits<double>::infinity(), f32), b.constant(-0.0, f32)}));
  b.output("maps", b.concat(results, 1));
}

void add_movement(GraphBuilder& b, Value x, const Size& n) {
  const Value order = b.add(op::Sort{true}, {x});
  const Value rows = b.iota(x->shape(), 0);
  b.output("sorted", b.gather(x, {rows, order}));
  b.output("scattered", b.scatter(b.scatter(x, x, {rows, order}), x, {rows, order}, ReduceOp::Max));
  b.output("sliced", b.slice(b.swap_axes(x, 0, 1), 1, n - 1, floor_div(n + 1, 2), -2));
  b.output("size", b.size_value(mod(n, 3) * n + min(n, 4) - 2 * max(n, 5) + INT64_MAX / 2));
  b.output("bits", b.bitcast(x, DType::Int32));
  for (const ReduceOp op : {ReduceOp::Sum, ReduceOp::Product, ReduceOp::Min, ReduceOp::Max})
    b.output(to_string(op), b.reduce(op, b.scan(op, x, 1), {0}));
}

void add_layers(GraphBuilder& b, Value x, const Size& n) {
  const Value bias = b.weight("__metadata__", f32, {4});
  const Value product = b.add(op::MatMul{f32, true}, {x, b.weight("layer.weight", f32, {4, 4}), bias});
  const Value heads =
      b.reshape(b.norm(product, bias, b.weight("\xff", f32, {4}), {1e-5, true}), {1, n, 2, 2});
  const Value mixed = b.attention(heads, heads, heads, nullptr, {0.1, Size(1), false, true});
  b.output("layers", b.softmax(b.add(op::Conv{{{3, 1, 2, 2, n}}, 2, f32, true},
                                     {b.reshape(mixed, {1, n, 4}), b.weight("filter", f32, {3, 2, 4})}),
                               2));
}

void add_literals(GraphBuilder& b) {
  for (const char* name : {"bool",
                           "uint8",
                           "int8",
                           "uint16",
                           "int16",
                           "uint32",
                           "int32",
                           "int64",
                           "float16",
                           "bfloat16",
                           "float32",
                           "float64",
                           "uint64",
                           "complex32",
                           "complex64",
                           "float8_e4m3fn",
                           "float8_e4m3fnuz",
                           "float8_e5m2",
                           "float8_e5m2fnuz",
                           "float8_e8m0fnu",
                           "float4_e2m1fn_x2",
                           "float4_e2m1fn",
                           "int4",
                           "uint4",
                           "int2",
                           "uint2"}) {
    const DType dtype = parse_dtype(name);
    b.output(name, b.literal(counting(carrier(dtype), {3}).viewed_as(dtype, {3})));
  }
  const Value words =
      b.literal(Tensor::strings({4}, {"", "\xc3\xa9", std::string(300, 'x'), std::string("\0\xfe\"", 3)}));
  b.output("words", b.gather(words, {b.add(op::Iota{{4}, 3, {-1}})}));
}

Graph scaling_body(const GraphBuilder& outer, Value like, double factor) {
  GraphBuilder body = outer.nested();
  body.output("y", body.map(MapOp::Mul, body.input("x", f32, like->shape()), factor));
  return std::move(body).finish();
}

void add_control(GraphBuilder& b, Value x) {
  const Value count = b.input("count", DType::Int64, {});
  const Size measured = b.measure(count, {-1, 2, 9})[0];
  b.output("measured", b.iota({measured + 1}, 0));

  GraphBuilder body = b.nested();
  const Value trip = body.input("trip", DType::Int64, {});
  const Value carried = body.input("carried", f32, {body.symbol("rows", {1, 2, 64}), 4});
  const Value shifted = body.map(MapOp::Add, {carried, body.weight("filter.shift", f32, {4})});
  const Value next = body.branch(body.map(MapOp::Eq, trip, int64_t{1}), scaling_body(body, carried, 2),
                                 scaling_body(body, carried, 0.5), {shifted})[0];
  body.output("more", body.constant(true, DType::Bool));
  body.output("next", next);
  body.output("trips", trip);
  const std::vector<Value> looped = b.loop(count, nullptr, std::move(body).finish(), {x}, {});
  b.output("looped", looped[0]);
  b.output("trips", looped[1]);

  const Value list = b.input("list", f32, {}, Container::Sequence);
  const Value longer = b.control({"sequence_insert", {{f32, {}, {}, Container::Sequence}}}, {list, x})[0];
  b.output("optional list",
           b.control({"optional", {{f32, {}, {}, Container::OptionalSequence}}}, {longer})[0]);
  b.output("optional", b.control({"optional", {{f32, {}, {}, Container::OptionalTensor}}}, {})[0]);
}

void add_call(GraphBuilder& b, Value x, const Size& n) {
  register_kernel("saved.scale", "cpu", [](const Invocation& call) {
    for (int64_t i = 0; i < call.results[0].element_count(); ++i) {
      static_cast<float*>(call.results[0].data())[i] =
          static_cast<float>(scalar_as<double>(call.tensor("x").at(i)) * call.real("by") + call.real("rows"));
    }
  });
  const std::vector<op::CallArgument> list{{},
                                           {true},
                                           {std::string("text")},
                                           {std::vector<op::CallArgument>{{Size(-7)}}},
                                           {std::numeric_limits<double>::quiet_NaN()},
                                           {op::CallOperand{1, "number"}}};
  const op::Call call{
      .name = "saved.scale",
      .results = {{f32, x->shape()}, {DType::UInt8, {2, 8}, "complex64"}},
      .arguments = {{"x", {op::CallOperand{0}}}, {"by", {0.1}}, {"rows", {n}}, {"list", {list}}},
      .pure = false,
      .framework = "nobody",
      .reason = "it is a test",
      .indices = {{1, n, true, false}}};
  b.output("called", b.call(call, {x, b.constant(int64_t{0}, DType::Int64)})[0]);
}

}  // namespace

Graph every_node_of_format_1() {
  GraphBuilder b;
  const Size n = b.symbol("n", {1, 2, 8});
  b.require({n - 7, Requirement::Test::NonZero, "n not to be 7"});
  b.require({mod(n, 2) - 1, Requirement::Test::Zero, "n to be odd"});
  b.require({n - 2, Requirement::Test::NonNegative, "n to be 2 or more"});
  b.set_source("test.source");
  const Value x = b.input("x", f32, {n, 4});
  add_maps(b, x);
  add_movement(b, x, n);
  add_layers(b, x, n);
  add_literals(b);
  add_call(b, x, n);
  add_control(b, x);
  b.output("seed", b.add(op::Seed{}));
  b.set_device(Device());
  b.output("on the host", b.map(MapOp::Add, {b.transfer(x, Device()), b.full(x->shape(), 1.5, f32)}));
  b.output("new state", b.map(MapOp::Neg, {b.input("state", f32, {2})}), "state");
  Graph graph = std::move(b).finish();
  graph.other_names = {
      {{"head.weight", "layer.weight"}}, {"unused"}, {{"fixed", counting(DType::Int64, {2, 2})}}};
  return graph;
}

TensorMap weights_of_format_1() {
  return {{"layer.weight", counting(f32, {4, 4})},
          {"__metadata__", counting(f32, {4})},
          {"\xff", counting(f32, {4})},
          {"filter", counting(f32, {3, 2, 4})},
          {"filter.shift", counting(f32, {4})}};
}

}  // namespace roost::testing
