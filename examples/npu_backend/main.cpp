// Loads the back end and runs tanh(x W) + 1 on it. The NPU lacks tanh, so that part goes to the CPU.
#include <array>
#include <iostream>

#include "roost/backends.h"
#include "roost/roost.h"

int main(int argc, char** argv) try {
  using namespace roost;
  const Device device(load_backend(argc > 1 ? argv[1] : "libroost_npu.so"), 1);

  GraphBuilder builder;
  builder.set_source("product");
  const Value product =
      builder.matmul(builder.input("x", DType::Float32, {1, 2}), builder.weight("w", DType::Float32, {2, 1}));
  builder.set_source("tanh");
  const Value squashed = builder.map(MapOp::Tanh, {product});
  builder.set_source("add");
  builder.output("y", builder.map(MapOp::Add, squashed, 1.0));

  std::array<float, 2> w{0.25F, 0.125F};
  const Engine engine = compile(std::move(builder).finish(),
                                {{"w", Tensor::view(w.data(), DType::Float32, {2, 1})}}, {.device = device});

  std::array<float, 2> x{1, 2};
  const TensorMap outputs = engine.run({{"x", Tensor::view(x.data(), DType::Float32, {1, 2})}});
  std::cout << to_string(engine.report())
            << "\ny = " << scalar_as<float>(copy_to(outputs.at("y"), "cpu").at(0)) << " on "
            << to_string(outputs.at("y").device()) << '\n';
} catch (const roost::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
