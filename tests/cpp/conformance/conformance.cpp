#include "conformance/conformance.h"

#include "backends/cpu/simd/targets.h"

#include <hwy/targets.h>

#include <cmath>
#include <cstdlib>
#include <set>

#include "support/reference.h"

namespace roost::testing {

void PrintTo(const Target& target, std::ostream* out) { *out << target.name; }

namespace {

std::vector<Target> targets() {
  std::vector<Target> all;
  const std::vector<Device> opencl = opencl_devices();
  for (const Device& device : devices()) {
    // PoCL's devices are all alike, and the last is the one that a mistake is least likely to reach.
    if (device.kind() == "opencl" && device != opencl.back()) continue;
    if (!device.is_host()) {
      all.push_back({device, 0, device.kind() + std::to_string(device.index())});
      continue;
    }
    for (const int64_t instruction_set : hwy::SupportedAndGeneratedTargets()) {
      all.push_back({device, instruction_set, std::string("cpu_") + hwy::TargetName(instruction_set)});
    }
  }
  return all;
}

/// PoCL takes a good part of a second to compile a kernel, and the whole suite has thousands.
bool is_quick_on_opencl(const std::string& test) {
  static const std::set<std::string> quick = {"AttentionRowsThatSeeNothing",
                                              "BatchedAndStridedProducts",
                                              "UnaryFloatOperations",
                                              "BoolOperationsAndWhere",
                                              "DynamicMovement",
                                              "DynamicTransformerLayer",
                                              "Gathers",
                                              "IndexOutOfRangeIsAnErrorThatLeavesTheEngineUsable",
                                              "IntegerProducts",
                                              "NanWinsWhereverItStands",
                                              "SixteenBitFloatsRoundToNearestEven",
                                              "SizesThatAreSometimesZero",
                                              "VeryLongRowsKeepTheirAccuracy",
                                              "WideTypesAreComputedAsSuch",
                                              "ZeroSizes"};
  return quick.contains(test.substr(0, test.find('/')));
}

double root_mean_square(const std::vector<Scalar>& elements) {
  double sum = 0;
  int64_t count = 0;
  for (const Scalar& element : elements) {
    const auto value = scalar_as<double>(element);
    if (!std::isfinite(value)) continue;
    sum += value * value;
    ++count;
  }
  return count == 0 ? 0 : std::sqrt(sum / static_cast<double>(count));
}

bool agrees(const Scalar& found, const Scalar& expected, double relative, double floor) {
  if (!std::holds_alternative<double>(expected)) return found == expected;
  const double wanted = std::get<double>(expected);
  const double got = std::get<double>(found);
  if (std::isnan(wanted)) return std::isnan(got);
  if (std::isinf(wanted) || relative == 0) return got == wanted;
  return std::abs(got - wanted) <= relative * (std::abs(wanted) + floor);
}

void compare(const std::string& name, const Tensor& found, const Tensor& expected, Tolerance tolerance) {
  ASSERT_EQ(found.dtype(), expected.dtype()) << name;
  ASSERT_EQ(found.shape(), expected.shape()) << name;
  std::vector<Scalar> wanted(expected.element_count());
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i] = expected.at(static_cast<int64_t>(i));
  const double floor = tolerance.floor ? *tolerance.floor : root_mean_square(wanted);
  for (size_t i = 0; i < wanted.size(); ++i) {
    const Scalar got = found.at(static_cast<int64_t>(i));
    if (agrees(got, wanted[i], tolerance.relative, floor)) continue;
    FAIL() << name << ": element " << i << " of " << to_string(expected.dtype())
           << to_string(expected.shape()) << " is " << ::testing::PrintToString(got) << ", not "
           << ::testing::PrintToString(wanted[i]) << " (off by "
           << scalar_as<double>(got) - scalar_as<double>(wanted[i]) << ")";
  }
}

}  // namespace

std::vector<Device> opencl_devices() {
  setenv("POCL_DEVICES", "pthread pthread pthread pthread pthread", 0);
  // Otherwise PoCL compiles each kernel twice: once for its binary and once for its first launch.
  setenv("POCL_WORK_GROUP_SPECIALIZATION", "0", 0);
  std::vector<Device> found = devices();
  std::erase_if(found, [](const Device& device) { return device.kind() != "opencl"; });
  return found;
}

const std::vector<DType> every_dtype = {DType::Bool,    DType::UInt8,    DType::Int8,    DType::UInt16,
                                        DType::Int16,   DType::UInt32,   DType::Int32,   DType::Int64,
                                        DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};
const std::vector<DType> float_dtypes = {DType::Float16, DType::BFloat16, DType::Float32, DType::Float64};

double epsilon(DType dtype) {
  switch (dtype) {
    case DType::Float16: return 0x1p-10;
    case DType::BFloat16: return 0x1p-7;
    case DType::Float32: return 0x1p-23;
    case DType::Float64: return 0x1p-52;
    default: return 0;
  }
}

Tolerance for_sums(DType dtype) { return {epsilon(dtype) + 64 * epsilon(arithmetic_type(dtype))}; }

void Conformance::SetUp() {
  if (GetParam().device.kind() == "opencl" && std::getenv("ROOST_WHOLE_OPENCL_SUITE") == nullptr &&
      !is_quick_on_opencl(::testing::UnitTest::GetInstance()->current_test_info()->name()))
    GTEST_SKIP() << "`make test-opencl` runs this";
  options.device = GetParam().device;
  hwy::SetSupportedTargetsForTest(GetParam().instruction_set);
}

void Conformance::TearDown() { hwy::SetSupportedTargetsForTest(0); }

Tensor Conformance::random_tensor(DType dtype, const Extents& shape, Interval interval) {
  int64_t count = 1;
  for (const int64_t extent : shape) count *= extent;
  std::vector<Scalar> values(count);
  for (Scalar& value : values) {
    const double fraction = static_cast<double>(random_() >> 11) * 0x1p-53;
    const double width = interval.high - interval.low;
    if (is_float(dtype)) {
      value = interval.low + fraction * width;
    } else {
      value = static_cast<int64_t>(std::floor(interval.low + fraction * (width + 1)));
    }
  }
  return Tensor::of(dtype, shape, values);
}

Value Conformance::input(DType dtype, const Shape& shape, Interval interval) {
  random_inputs_.push_back({new_name(), dtype, shape, interval});
  return b.input(random_inputs_.back().name, dtype, shape);
}

Value Conformance::weight(DType dtype, const Shape& shape, Interval interval) {
  const std::string name = new_name();
  weights_[name] = random_tensor(dtype, roost::evaluate(shape, {}), interval);
  return b.weight(name, dtype, shape);
}

Value Conformance::given(DType dtype, const std::vector<Scalar>& values, std::optional<Extents> shape) {
  const Extents extents = shape.value_or(Extents{std::ssize(values)});
  const std::string name = new_name();
  given_inputs_[name] = Tensor::of(dtype, extents, values);
  return b.input(name, dtype, Shape(extents.begin(), extents.end()));
}

void Conformance::expect(const std::string& label, Value value, Tolerance tolerance) {
  const std::string name = label + " #" + std::to_string(tolerances_.size());
  tolerances_[name] = tolerance;
  b.output(name, value);
}

void Conformance::start_over() {
  b = {};
  random_inputs_.clear();
  given_inputs_.clear();
  weights_.clear();
}

Engine Conformance::build() {
  graph_ = std::move(b).finish();
  return compile(graph_, weights_, options);
}

TensorMap Conformance::make_inputs(const Extents& symbols) {
  TensorMap inputs = given_inputs_;
  for (const RandomInput& input : random_inputs_) {
    inputs[input.name] = random_tensor(input.dtype, roost::evaluate(input.shape, symbols), input.interval);
  }
  return inputs;
}

void Conformance::check_call(const Engine& engine, const TensorMap& inputs) const {
  TensorMap sources = weights_;
  sources.insert(inputs.begin(), inputs.end());
  const TensorMap expected = evaluate(graph_, sources);
  // Outputs start as a pattern that is NaN in every float type, so that an element left unwritten shows.
  TensorMap outputs;
  for (const auto& [name, tensor] : expected) {
    const Tensor& output = outputs[name] = Tensor::empty(tensor.dtype(), tensor.shape());
    std::fill_n(static_cast<uint8_t*>(output.data()), output.byte_count(),
                tensor.dtype() == DType::Bool ? 1 : 0xFF);
  }
  engine.run(inputs, outputs);
  for (const auto& [name, tensor] : expected) compare(name, outputs.at(name), tensor, tolerances_.at(name));
}

void Conformance::check(const std::vector<Extents>& calls) {
  const Engine engine = build();
  for (const Extents& symbols : calls) {
    SCOPED_TRACE("symbols " + to_string(symbols));
    check_call(engine, make_inputs(symbols));
  }
}

INSTANTIATE_TEST_SUITE_P(Devices, Conformance, ::testing::ValuesIn(targets()),
                         [](const auto& test) { return test.param.name; });

}  // namespace roost::testing
