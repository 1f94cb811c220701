#pragma once

#include <mutex>

#include "roost/engine.h"
#include "runtime/program.h"

namespace roost {

/// The state behind an engine's op::Seed nodes. It lies on the device and a kernel advances it, so a call
/// waits for nothing, and one that is captured and replayed draws afresh each time.
class Generator {
 public:
  /// It starts from a seed that the system picks.
  explicit Generator(const CompileOptions& options);

  /// Queues writing the state to `seed`, which is Int64 [2], and then advancing it.
  void draw(const Tensor& seed, std::optional<Stream> stream);
  /// Both wait for the draws so far.
  RandomState state();
  void set_state(const RandomState& state);

 private:
  void advance(const Tensor& seed, std::optional<Stream> stream);

  /// With one caller at a time the engine keeps to one context, which orders the draws across streams.
  std::mutex mutex_;
  Engine stepper_;
  Tensor state_;
};

/// If the program has a Seed, has it draw from the engine's generator, which is made on first need.
void attach_generator(Engine::State& state, Program& program, const CompileOptions& options);

}  // namespace roost
