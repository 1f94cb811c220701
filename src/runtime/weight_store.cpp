#include "runtime/weight_store.h"

#include <algorithm>
#include <map>

#include "core/fail.h"
#include "runtime/conversion.h"
#include "runtime/transfer.h"
#include "runtime/weight_update.h"

namespace roost {
namespace {

using Origin = WeightProgram::Origin;

constexpr int64_t least_batch_bytes = 1 << 20;
constexpr int64_t most_batch_bytes = 128 << 20;

int64_t bytes_of(const Origin& origin) {
  return Tensor::view(nullptr, origin.dtype, origin.shape).byte_count();
}

/// Calls `use` with runs of the origins, each a small share of them all or a single one.
void in_batches(std::span<const size_t> origins, const std::function<int64_t(size_t)>& bytes,
                const std::function<void(std::span<const size_t>)>& use) {
  int64_t total = 0;
  for (const size_t origin : origins) total += bytes(origin);
  const int64_t limit = std::clamp(total / 12, least_batch_bytes, most_batch_bytes);
  while (!origins.empty()) {
    size_t count = 1;
    for (int64_t held = bytes(origins[0]); count < origins.size(); ++count) {
      if ((held += bytes(origins[count])) > limit) break;
    }
    use(origins.first(count));
    origins = origins.subspan(count);
  }
}

}  // namespace

void fail_overflow(const Origin& origin, DType dtype) {
  fail<WeightError>("a value {} '{}' overflows {}, which the engine holds it in",
                    origin.graph < 0 ? "of the weight" : "computed from", origin.name, to_string(dtype));
}

WeightStore::WeightStore(WeightProgram program, std::vector<std::unique_ptr<Program>> kernels,
                         Precision precision, int threads)
    : program_(std::move(program)),
      kernels_(std::move(kernels)),
      precision_(precision),
      threads_(threads),
      is_filled_(program_.origins.size()) {}

std::vector<std::string> WeightStore::missing() const {
  std::vector<std::string> names;
  for (size_t weight = 0; weight < program_.weight_count; ++weight) {
    if (!is_filled_[weight]) names.push_back(program_.origins[weight].name);
  }
  return names;
}

void WeightStore::allocate() {
  if (addresses_.size() == program_.slots.size()) return;
  std::map<Device, int64_t> totals;
  for (const WeightProgram::Slot& slot : program_.slots) totals[slot.device] += slot_bytes(slot.bytes);
  std::vector<std::shared_ptr<void>> memory;
  std::map<Device, char*> next;
  for (const auto& [device, bytes] : totals)
    next[device] = static_cast<char*>(memory.emplace_back(backend_for(device).allocate(device, bytes)).get());
  addresses_.reserve(program_.slots.size());
  for (const WeightProgram::Slot& slot : program_.slots) {
    addresses_.push_back(next[slot.device]);
    next[slot.device] += slot_bytes(slot.bytes);
  }
  memory_ = std::move(memory);
}

std::vector<void*> WeightStore::addresses(const Plan& plan) const {
  std::vector<void*> by_buffer;
  by_buffer.reserve(plan.buffers.size());
  for (const Buffer& buffer : plan.buffers) {
    const bool is_weight = buffer.role == BufferRole::Weight;
    by_buffer.push_back(is_weight ? addresses_.at(program_.slot_by_buffer.at(buffer.name)) : nullptr);
  }
  return by_buffer;
}

void* WeightStore::address_of(const WeightProgram::Piece& piece) const {
  return addresses_[piece.slot] + piece.region.to * element_bytes(piece.dtype);
}

void WeightStore::fill(std::vector<size_t> origins, const Changes& changes) {
  const auto bytes = [&](size_t origin) { return bytes_of(program_.origins[origin]); };
  // The largest sources come and go while the store's own pages are still untouched.
  std::ranges::stable_sort(origins, std::greater(), bytes);
  in_batches(origins, bytes, [&](std::span<const size_t> batch) {
    WeightUpdate update(*this, changes, false);
    update.stage(batch);
    update.commit();
  });
}

void WeightStore::update(const Changes& changes, const Exclusion& exclusively) {
  allocate();
  const auto is_changed = [&](size_t origin) {
    return origin < changes.size() && changes[origin] != nullptr;
  };
  const auto is_replaced = [&](size_t origin) { return is_changed(origin) && is_filled_[origin]; };
  const auto is_known = [&](size_t origin) {
    return origin >= program_.weight_count || is_filled_[origin] || is_changed(origin);
  };
  // Results come after their operands, which they read from the store unless those are being replaced.
  std::vector<size_t> new_values;
  std::vector<size_t> new_results;
  std::vector<size_t> replaced_values;
  std::vector<size_t> replaced_results;
  for (size_t index = 0; index < program_.origins.size(); ++index) {
    const Origin& origin = program_.origins[index];
    if (origin.graph < 0) {
      if (is_replaced(index)) replaced_values.push_back(index);
      if (!is_filled_[index] && is_known(index)) new_values.push_back(index);
    } else if (std::ranges::all_of(origin.operands, is_known)) {
      if (std::ranges::any_of(origin.operands, is_replaced)) {
        replaced_results.push_back(index);
      } else if (!is_filled_[index]) {
        new_results.push_back(index);
      }
    }
  }
  fill(new_values, changes);
  fill(new_results, changes);

  WeightUpdate update(*this, changes, true);
  for (const size_t result : replaced_results) update.will_compute(result);
  const auto bytes_read = [&](size_t weight) {
    return changes[weight]->read ? bytes_of(program_.origins[weight]) : 0;
  };
  in_batches(replaced_values, bytes_read, [&](std::span<const size_t> batch) { update.stage(batch); });
  update.stage(replaced_results);
  update.check();
  exclusively([&] {
    update.commit();
    for (const auto* origins : {&new_values, &new_results, &replaced_results}) {
      for (const size_t origin : *origins) is_filled_[origin] = true;
    }
  });
}

void WeightStore::forget(const Changes& changes) {
  const auto is_changed = [&](size_t origin) {
    return origin < changes.size() && changes[origin] != nullptr;
  };
  for (size_t index = 0; index < program_.origins.size(); ++index) {
    if (is_changed(index) || std::ranges::any_of(program_.origins[index].operands, is_changed))
      is_filled_[index] = false;
  }
}

Tensor WeightStore::view(size_t weight) const {
  const Origin& origin = program_.origins[weight];
  if (origin.recovery.empty()) return Tensor::empty(origin.canonical, origin.shape);
  const WeightProgram::Piece& first = origin.recovery[0];
  const Device& device = program_.slots[first.slot].device;
  Tensor stored = Tensor::view(address_of(first), first.dtype, origin.shape, device);
  const CopyAxis& axis = first.region.axes[0];
  if (axis.extent != stored.element_count() || axis.to_stride != 1 || axis.from_stride != 1) {
    stored = allocate_tensor(first.dtype, origin.shape, device);
    std::vector<Move> moves;
    for (const WeightProgram::Piece& piece : origin.recovery) {
      Move& move = moves.emplace_back(
          Move{static_cast<char*>(stored.data()) + piece.region.from * element_bytes(piece.dtype),
               address_of(piece), piece.dtype, piece.dtype, piece.region.axes});
      for (CopyAxis& reversed : move.axes) std::swap(reversed.to_stride, reversed.from_stride);
    }
    mover_for(device).move(device, moves, threads_);
  }
  return converted(stored, origin.canonical, threads_).tensor;
}

Tensor WeightStore::read(size_t weight, const Device& device) const {
  Tensor value = view(weight);
  const std::vector<WeightProgram::Piece>& recovery = program_.origins[weight].recovery;
  const bool is_borrowed = !recovery.empty() && value.data() == address_of(recovery[0]);
  return is_borrowed || value.device() != device ? copy_to(value, device) : value;
}

}  // namespace roost
