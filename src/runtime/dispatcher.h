#pragma once

#include <mutex>
#include <optional>

#include "runtime/context.h"
#include "runtime/signature.h"

namespace roost {

/// Takes calls from any number of threads, gives each a context, and brings faults back to their thread.
class Dispatcher {
 public:
  /// `weights` is by buffer, as ExecutionContext takes it. A stage of a script takes only `run_and_wait`.
  Dispatcher(const Program& program, std::vector<void*> weights, bool is_stage = false);

  /// As Engine::run and Engine::synchronize.
  void run(std::span<const Tensor> inputs, const OutputProvider& provide_output,
           std::optional<Stream> stream);
  void synchronize();
  /// Waits for the calls that any thread has queued.
  void wait_for_all();
  /// For tensors that are known to fit these symbols.
  void run_and_wait(std::span<const int64_t> symbols, std::span<const Tensor> inputs,
                    std::span<const Tensor> outputs, Stream stream);
  /// Runs a made-up call, so that a real one of that shape finds a context ready.
  void rehearse(const Call& call);

 private:
  struct Caller {
    /// Expires with the thread.
    std::weak_ptr<void> thread;
    std::shared_ptr<void> fault;
    /// Those that may still be working for the thread.
    std::vector<const ExecutionContext*> contexts;
  };

  Caller& this_caller();
  static void wait_for(Caller& caller);
  void raise_fault(Caller& caller, std::string_view preface) const;
  std::vector<Tensor> collect_outputs(std::span<const Tensor> inputs, const OutputProvider& provide_output,
                                      std::span<const int64_t> symbols) const;
  void launch(Call call, bool waits);
  ExecutionContext* take_context(bool for_recording);
  void give_back(ExecutionContext* context);

  const Program& program_;
  Backend& backend_;
  std::optional<Signature> signature_;
  std::vector<void*> weights_;

  std::mutex mutex_;
  std::list<Caller> callers_;
  // After the callers, so that work in flight ends before their fault records go.
  std::list<ExecutionContext> contexts_;
  std::vector<ExecutionContext*> idle_;
};

/// Throws InputError unless `output` can take a result of `shape`.
void check_output(const TensorInfo& expected, const Extents& shape, const Tensor& output);

}  // namespace roost
