#pragma once

#include <gtest/gtest.h>

#include <optional>
#include <random>
#include <string>
#include <vector>

#include "roost/roost.h"

namespace roost::testing {

/// A device that is present. The CPU is one target for each instruction set that it has.
struct Target {
  Device device;
  int64_t instruction_set = 0;
  std::string name;
};
void PrintTo(const Target& target, std::ostream* out);

/// With five of PoCL's among them, if it is installed.
std::vector<Device> opencl_devices();

/// Random values are uniform over it.
struct Interval {
  double low = -1;
  double high = 1;
};

/// An element passes if |found - expected| <= relative * (|expected| + floor). Integers, infinities and NaN
/// must match exactly.
struct Tolerance {
  double relative = 0;
  /// Without one, the root mean square of the expected values: the size of the terms of a sum.
  std::optional<double> floor = std::nullopt;
};

/// The gap between 1 and the next value of a float type, and zero for other types.
double epsilon(DType dtype);
/// For a result of `dtype` after a few dozen roundings in its arithmetic type and one to `dtype`.
Tolerance for_sums(DType dtype);

extern const std::vector<DType> every_dtype;
extern const std::vector<DType> float_dtypes;

/// A test builds one graph with many outputs, which `check` runs on the target and compares with the
/// reference evaluator.
class Conformance : public ::testing::TestWithParam<Target> {
 protected:
  void SetUp() override;
  void TearDown() override;

  Value input(DType dtype, const Shape& shape, Interval interval = {});
  Value weight(DType dtype, const Shape& shape, Interval interval = {});
  /// An input with these values, in one axis unless a shape is given.
  Value given(DType dtype, const std::vector<Scalar>& values, std::optional<Extents> shape = std::nullopt);
  void expect(const std::string& label, Value value, Tolerance tolerance = {});

  /// Compiles the graph and checks one call for each list of values of its symbols.
  void check(const std::vector<Extents>& calls = {{}});

  /// Begins another graph.
  void start_over();

  /// The two halves of `check`.
  Engine build();
  void check_call(const Engine& engine, const TensorMap& inputs) const;
  TensorMap make_inputs(const Extents& symbols = {});

  const TensorMap& weights() const { return weights_; }

  GraphBuilder b;
  CompileOptions options;

 private:
  struct RandomInput {
    std::string name;
    DType dtype;
    Shape shape;
    Interval interval;
  };

  Tensor random_tensor(DType dtype, const Extents& shape, Interval interval);
  std::string new_name() { return "x" + std::to_string(names_++); }

  Graph graph_;
  std::mt19937_64 random_{1};
  int names_ = 0;
  std::vector<RandomInput> random_inputs_;
  TensorMap given_inputs_;
  TensorMap weights_;
  std::map<std::string, Tolerance> tolerances_;
};

}  // namespace roost::testing
