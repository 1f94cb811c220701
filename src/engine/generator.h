#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "roost/engine.h"
#include "runtime/program.h"

namespace roost {

/// The state behind an engine's op::Seed nodes. It lies on the device and a kernel advances it, so a call
/// waits for nothing, and one that is captured and replayed draws afresh each time.
class Generator {
 public:
  /// It starts from a seed that the system picks.
  Generator();

  /// Moves the state to the device, once. Most engines never need that.
  void prepare(const CompileOptions& options);
  bool is_prepared();

  /// Queues writing the state to `seed`, which is Int64 [2], and then advancing it.
  void draw(const Tensor& seed, std::optional<Stream> stream);
  /// Both wait for the draws so far.
  RandomState state();
  void set_state(const RandomState& state);

 private:
  /// Waits for the earlier draws, whichever streams they are on, and gives the state after them.
  Tensor settle();
  void overwrite(const Tensor& state);

  /// With one caller at a time the stepper keeps to one context, which orders the draws across streams.
  std::mutex mutex_;
  std::optional<Engine> stepper_;
  Tensor state_;
};

/// Has the engine's stages draw from `generator`, which becomes the engine's.
void attach_generator(Engine::State& state, std::shared_ptr<Generator> generator,
                      const CompileOptions& options);

}  // namespace roost
