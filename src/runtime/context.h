#pragma once

#include <list>
#include <thread>

#include "runtime/program.h"
#include "runtime/transfer.h"

namespace roost {

/// One call's tensors, already checked against the plan.
struct Call {
  std::span<const int64_t> symbols;
  std::span<const Tensor> inputs;
  std::span<const Tensor> outputs;
  Fault* fault = nullptr;
  Stream stream;
  /// The stream is being recorded, so nothing may wait on it.
  bool is_recorded = false;
  /// The inputs are made up, so no custom or fallback operator may see them.
  bool is_rehearsal = false;
};

/// The memory and the prepared launches that a call needs. One call at a time uses a context.
class ExecutionContext {
 public:
  /// `weights` has the address of each Weight buffer, by buffer, or is empty if there are none.
  ExecutionContext(const Program& program, std::vector<void*> weights);
  ExecutionContext(const ExecutionContext&) = delete;
  ExecutionContext& operator=(const ExecutionContext&) = delete;
  ~ExecutionContext();

  /// Queues the call behind this context's previous one, whichever stream that was on.
  void run(const Call& call);
  /// Lets the executables choose their kernels on this call's memory. `make_up` gives a tensor to stand in
  /// for a buffer that an earlier step would have filled.
  void tune(const Call& call, const std::function<Tensor(const Buffer&)>& make_up);
  /// Waits for the calls so far. Any thread may, at any time.
  void wait() const;

 private:
  struct Block {
    std::shared_ptr<void> memory;
    int64_t bytes = 0;
  };
  struct PreparedShape {
    std::vector<int64_t> symbols;
    std::vector<void*> buffers;
    ByArena<void*> workspaces{};
    std::vector<std::unique_ptr<Launcher>> launchers;
  };

  bool reserve(Block& block, const Device& device, int64_t bytes);
  PreparedShape lay_out(std::span<const int64_t> symbols);
  PreparedShape& prepare(std::span<const int64_t> symbols);
  Tensor stand_in(size_t buffer, const Tensor& tensor);
  /// Returns the outputs that are written elsewhere first: their positions and their stand-ins.
  std::vector<std::pair<size_t, Tensor>> bind(const Call& call, std::vector<void*>& buffers);
  void run_steps(const Call& call);
  Tensor whole(int buffer, const PreparedShape& shape) const;
  Frame frame_for(size_t step, const PreparedShape& shape) const;

  const Program& program_;
  std::vector<void*> weights_;
  ByArena<Block> arenas_;
  /// By buffer, for inputs and outputs that kernels cannot use where they are.
  std::vector<Block> staging_;
  /// The memory of each Seed buffer.
  std::vector<Tensor> seeds_;
  /// The most recently used comes first.
  std::list<PreparedShape> shapes_;
  std::unique_ptr<Event> done_;
  Stream last_stream_;
  std::thread::id last_thread_;
};

}  // namespace roost
