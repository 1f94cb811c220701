#include "runtime/context.h"

#include <algorithm>
#include <set>

namespace roost {
namespace {

constexpr size_t most_prepared_shapes = 64;

bool is_usable_in_place(const Tensor& tensor, const Buffer& buffer) {
  const int64_t alignment = buffer.device.is_host() ? element_bytes(buffer.dtype) : buffer_alignment;
  return tensor.data() != nullptr && tensor.device() == buffer.device && tensor.is_contiguous() &&
         reinterpret_cast<uintptr_t>(tensor.data()) % alignment == 0;
}

/// For contiguous tensors on one device.
bool overlap(const void* first, int64_t first_bytes, const void* second, int64_t second_bytes) {
  const auto a = reinterpret_cast<uintptr_t>(first);
  const auto b = reinterpret_cast<uintptr_t>(second);
  return a < b + second_bytes && b < a + first_bytes;
}

}  // namespace

ExecutionContext::ExecutionContext(const Program& program, std::vector<void*> weights)
    : program_(program),
      weights_(std::move(weights)),
      staging_(program.plan.fault_buffer()),
      done_(backend_for(program.device).make_event(program.device)) {
  weights_.resize(program.plan.buffers.size());
  for (int buffer = 0; buffer < std::ssize(weights_); ++buffer) {
    const Buffer& facts = program.plan.buffers[buffer];
    if (facts.role == BufferRole::Seed)
      weights_[buffer] = seeds_.emplace_back(allocate_tensor(facts.dtype, {2}, facts.device)).data();
  }
}

ExecutionContext::~ExecutionContext() {
  try {
    wait();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a failed device has nothing in flight
  }
}

void ExecutionContext::wait() const {
  if (done_) done_->wait();
}

bool ExecutionContext::reserve(Block& block, const Device& device, int64_t bytes) {
  if (bytes <= block.bytes) return false;
  // Headroom, so that sizes that creep upward do not reallocate on every call.
  const int64_t capacity = block.bytes == 0 ? bytes : bytes + bytes / 12;
  if (block.memory) wait();
  block = {};
  block = {backend_for(device).allocate(device, capacity), capacity};
  return true;
}

ExecutionContext::PreparedShape ExecutionContext::lay_out(std::span<const int64_t> symbols) {
  const MemoryLayout layout = program_.lay_out(symbols);
  PreparedShape shape{{symbols.begin(), symbols.end()}, weights_, {}, {}};
  for (const Device& device : {Device(), program_.device, program_.fallback_device}) {
    const size_t arena = program_.arena_of(device);
    if (layout.bytes[arena] > arenas_[arena].bytes) shapes_.clear();
    reserve(arenas_[arena], device, layout.bytes[arena]);
    shape.workspaces[arena] =
        static_cast<char*>(arenas_[arena].memory.get()) + layout.workspace_offset[arena];
  }
  for (const ArenaSlot& slot : program_.plan.arena) {
    const Block& arena = arenas_[program_.arena_of(program_.plan.buffers[slot.buffer].device)];
    shape.buffers[slot.buffer] = static_cast<char*>(arena.memory.get()) + layout.offsets[slot.buffer];
  }
  return shape;
}

ExecutionContext::PreparedShape& ExecutionContext::prepare(std::span<const int64_t> symbols) {
  const auto found = std::ranges::find_if(
      shapes_, [&](const PreparedShape& shape) { return std::ranges::equal(shape.symbols, symbols); });
  if (found != shapes_.end()) {
    shapes_.splice(shapes_.begin(), shapes_, found);
    return shapes_.front();
  }
  PreparedShape shape = lay_out(symbols);
  for (const auto& executable : program_.executables)
    shape.launchers.push_back(executable ? executable->prepare(symbols) : nullptr);
  if (shapes_.size() == most_prepared_shapes) shapes_.pop_back();
  return shapes_.emplace_front(std::move(shape));
}

Tensor ExecutionContext::stand_in(size_t buffer, const Tensor& tensor) {
  const Device& device = program_.plan.buffers[buffer].device;
  reserve(staging_[buffer], device, slot_bytes(tensor.byte_count()));
  return Tensor::view(staging_[buffer].memory.get(), tensor.dtype(), tensor.shape(), device);
}

std::vector<std::pair<size_t, Tensor>> ExecutionContext::bind(const Call& call, std::vector<void*>& buffers) {
  const Plan& plan = program_.plan;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    buffers[i] = call.inputs[i].data();
    if (is_usable_in_place(call.inputs[i], plan.buffers[i])) continue;
    const Tensor staged = stand_in(i, call.inputs[i]);
    copy_tensor(staged, call.inputs[i], {program_.device, call.stream});
    buffers[i] = staged.data();
  }
  std::vector<std::pair<size_t, Tensor>> staged;
  for (size_t i = 0; i < call.outputs.size(); ++i) {
    const Tensor& output = call.outputs[i];
    const size_t buffer = call.inputs.size() + i;
    bool in_place = is_usable_in_place(output, plan.buffers[buffer]);
    for (size_t other = 0; other < buffer && in_place; ++other) {
      const Tensor& earlier =
          other < call.inputs.size() ? call.inputs[other] : call.outputs[other - call.inputs.size()];
      in_place = !overlap(output.data(), output.byte_count(), buffers[other], earlier.byte_count());
    }
    buffers[buffer] =
        in_place ? output.data() : staged.emplace_back(i, stand_in(buffer, output)).second.data();
  }
  buffers[plan.fault_buffer()] = call.fault;
  return staged;
}

Tensor ExecutionContext::whole(int buffer, const PreparedShape& shape) const {
  const Buffer& facts = program_.plan.buffers[buffer];
  return Tensor::view(shape.buffers[buffer], facts.dtype, {facts.elements.evaluate(shape.symbols)},
                      facts.device);
}

Frame ExecutionContext::frame_for(size_t step, const PreparedShape& shape) const {
  return {shape.symbols, shape.buffers,
          shape.workspaces[program_.arena_of(*device_of(program_.plan.steps[step]))]};
}

void ExecutionContext::run_steps(const Call& call) {
  const Queue queue{program_.device, call.stream};
  PreparedShape& shape = prepare(call.symbols);
  const auto staged_outputs = bind(call, shape.buffers);
  for (const Tensor& seed : seeds_) {
    if (!call.is_rehearsal) program_.draw_seed(seed, call.stream);
  }
  for (size_t i = 0; i < shape.launchers.size(); ++i) {
    const Step& step = program_.plan.steps[i];
    if (const auto* transfer = std::get_if<TransferStep>(&step)) {
      copy_tensor(whole(transfer->to, shape), whole(transfer->from, shape), queue);
    } else if (!call.is_rehearsal || std::holds_alternative<Segment>(step)) {
      shape.launchers[i]->run(frame_for(i, shape), queue.on(*device_of(step)));
    }
  }
  for (const auto& [position, staged] : staged_outputs) copy_tensor(call.outputs[position], staged, queue);
}

void ExecutionContext::run(const Call& call) {
  if (!done_ || call.is_recorded) return run_steps(call);
  // One handle can mean a different stream on each thread.
  if (call.stream != last_stream_ || std::this_thread::get_id() != last_thread_) done_->block(call.stream);
  last_stream_ = call.stream;
  last_thread_ = std::this_thread::get_id();
  try {
    run_steps(call);
  } catch (...) {
    done_->record(call.stream);
    throw;
  }
  done_->record(call.stream);
}

void ExecutionContext::tune(const Call& call, const std::function<Tensor(const Buffer&)>& make_up) {
  const Plan& plan = program_.plan;
  PreparedShape shape = lay_out(call.symbols);
  bind(call, shape.buffers);
  std::set<int> earlier;
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    std::set<int> touched;
    for (const std::vector<int>& buffers : list_accesses(plan.steps[step]))
      touched.insert(buffers.begin(), buffers.end());
    if (program_.executables[step] && program_.executables[step]->is_tunable()) {
      // A segment is run many times, and in the arena it would overwrite what earlier steps hand to it.
      PreparedShape apart{shape.symbols, shape.buffers, shape.workspaces, {}};
      std::vector<Tensor> handed;
      for (const int buffer : touched) {
        const BufferRole role = plan.buffers[buffer].role;
        if (earlier.contains(buffer) && (role == BufferRole::Temporary || role == BufferRole::Output))
          apart.buffers[buffer] = handed.emplace_back(make_up(plan.buffers[buffer])).data();
      }
      drain(program_.device, call.stream);
      program_.executables[step]->tune(frame_for(step, apart));
    }
    earlier.merge(touched);
  }
}

}  // namespace roost
