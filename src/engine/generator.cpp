#include "engine/generator.h"

#include <algorithm>
#include <array>
#include <random>

#include "engine/state.h"
#include "roost/graph_builder.h"
#include "runtime/transfer.h"

namespace roost {
namespace {

Engine compile_stepper(CompileOptions options) {
  GraphBuilder builder;
  const Value state = builder.input("state", DType::Int64, {2});
  builder.output("seed", state);
  builder.output("next", builder.map(MapOp::Add, {state, builder.iota({2}, 0)}), "state");
  options.fallback_ops.clear();
  options.require_full_compilation = false;
  return compile(std::move(builder).finish(), {}, options);
}

void step(const Engine& stepper, const Tensor& state, const Tensor& seed, std::optional<Stream> stream) {
  stepper.run(
      {&state, 1}, [&](size_t /*index*/, const Extents& /*shape*/) { return seed; }, stream);
}

Tensor as_tensor(const RandomState& state) {
  const std::array<Scalar, 2> words{static_cast<int64_t>(state.seed), static_cast<int64_t>(state.draws)};
  return Tensor::of(DType::Int64, {2}, words);
}

}  // namespace

Generator::Generator() {
  std::random_device entropy;
  state_ = as_tensor({std::uniform_int_distribution<uint64_t>()(entropy), 0});
}

void Generator::prepare(const CompileOptions& options) {
  const std::lock_guard lock(mutex_);
  if (stepper_) return;
  // For hardware elsewhere it is compiled all the same, so that an engine file has its kernels.
  const Engine stepper = compile_stepper(options);
  if (!stepper.state().target.device.present) return;
  state_ = copy_to(state_, stepper.device());
  stepper_ = stepper;
}

bool Generator::is_prepared() {
  const std::lock_guard lock(mutex_);
  return stepper_.has_value();
}

void Generator::draw(const Tensor& seed, std::optional<Stream> stream) {
  const std::lock_guard lock(mutex_);
  step(stepper_.value(), state_, seed, stream);
}

Tensor Generator::settle() {
  if (!stepper_) return state_;
  const Tensor seed = Tensor::empty(DType::Int64, {2});
  step(*stepper_, state_, seed, std::nullopt);
  overwrite(seed);
  return seed;
}

void Generator::overwrite(const Tensor& state) {
  copy_tensor(state_, state, {state_.device(), {}});
  drain(state_.device(), {});
}

RandomState Generator::state() {
  const std::lock_guard lock(mutex_);
  const Tensor settled = settle();
  const auto* words = static_cast<const uint64_t*>(settled.data());
  return {words[0], words[1]};
}

void Generator::set_state(const RandomState& state) {
  const std::lock_guard lock(mutex_);
  settle();
  overwrite(as_tensor(state));
}

bool Engine::is_random() const { return state_->generator->is_prepared(); }
RandomState Engine::random_state() const { return state_->generator->state(); }
void Engine::set_random_state(const RandomState& state) const { state_->generator->set_state(state); }

void attach_generator(Engine::State& state, std::shared_ptr<Generator> generator,
                      const CompileOptions& options) {
  state.generator = std::move(generator);
  for (const auto& stage : state.stages) {
    if (std::ranges::count(stage->program.plan.buffers, BufferRole::Seed, &Buffer::role) == 0) continue;
    state.generator->prepare(options);
    stage->program.draw_seed = [generator = state.generator](const Tensor& seed, Stream stream) {
      generator->draw(seed, stream);
    };
  }
}

}  // namespace roost
