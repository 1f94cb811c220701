#pragma once

#include <span>
#include <vector>

#include "runtime/dispatcher.h"
#include "runtime/host_operators.h"
#include "runtime/tensor_pool.h"
#include "target/script.h"

namespace roost {

/// Runs a Script, for any number of threads at once. Unlike a plan's, its calls always wait.
class Director {
 public:
  /// `stages` are the engine's, and like `script` outlive the director.
  Director(const Script& script, std::span<Dispatcher* const> stages,
           std::shared_ptr<TensorPool> pool = std::make_shared<TensorPool>());

  /// Gives Script::outputs, which may share memory with the inputs, with constants and with each other.
  /// `inherited` has the symbols of the script around this one.
  std::vector<Datum> run(std::span<const Datum> inputs, const Queue& queue,
                         std::span<const int64_t> inherited = {}) const;

 private:
  struct Prepared {
    Dispatcher* stage = nullptr;
    const HostOperator* host = nullptr;
    std::vector<Director> bodies = {};
    std::optional<Signature> results = std::nullopt;
  };

  std::vector<Datum> run_stage(const Script::Step& step, Dispatcher& stage, const HostCall& call) const;
  static std::vector<Datum> run_control(const Prepared& prepared, const HostCall& call);
  static std::vector<Datum> run_loop(const Director& body, const HostCall& call);

  const Script& script_;
  std::vector<bool> bound_;
  Signature signature_;
  std::vector<Prepared> steps_;
  std::shared_ptr<TensorPool> pool_;
};

}  // namespace roost
