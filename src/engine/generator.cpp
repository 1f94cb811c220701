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

Tensor as_tensor(const RandomState& state) {
  const std::array<Scalar, 2> words{static_cast<int64_t>(state.seed), static_cast<int64_t>(state.draws)};
  return Tensor::of(DType::Int64, {2}, words);
}

}  // namespace

Generator::Generator(const CompileOptions& options) : stepper_(compile_stepper(options)) {
  std::random_device entropy;
  state_ = copy_to(as_tensor({std::uniform_int_distribution<uint64_t>()(entropy), 0}), stepper_.device());
}

void Generator::advance(const Tensor& seed, std::optional<Stream> stream) {
  stepper_.run(
      {&state_, 1}, [&](size_t /*index*/, const Extents& /*shape*/) { return seed; }, stream);
}

void Generator::draw(const Tensor& seed, std::optional<Stream> stream) {
  const std::lock_guard lock(mutex_);
  advance(seed, stream);
}

RandomState Generator::state() {
  const Tensor seed = Tensor::empty(DType::Int64, {2});
  const std::lock_guard lock(mutex_);
  // A draw is what waits for the earlier ones, whichever streams they are on. It is then taken back.
  advance(seed, std::nullopt);
  copy_tensor(state_, seed, {state_.device(), {}});
  drain(state_.device(), {});
  const auto* words = static_cast<const uint64_t*>(seed.data());
  return {words[0], words[1]};
}

void Generator::set_state(const RandomState& state) {
  const std::lock_guard lock(mutex_);
  advance(Tensor::empty(DType::Int64, {2}), std::nullopt);
  copy_tensor(state_, as_tensor(state), {state_.device(), {}});
  drain(state_.device(), {});
}

RandomState Engine::random_state() const {
  return state_->generator ? state_->generator->state() : RandomState{};
}

void Engine::set_random_state(const RandomState& state) const {
  if (state_->generator) state_->generator->set_state(state);
}

void attach_generator(Engine::State& state, Program& program, const CompileOptions& options) {
  if (std::ranges::count(program.plan.buffers, BufferRole::Seed, &Buffer::role) == 0) return;
  if (!state.target.device.present) {
    // Only so that the engine's file has its kernel.
    compile_stepper(options);
    return;
  }
  if (!state.generator) state.generator = std::make_shared<Generator>(options);
  program.draw_seed = [generator = state.generator](const Tensor& seed, Stream stream) {
    generator->draw(seed, stream);
  };
}

}  // namespace roost
