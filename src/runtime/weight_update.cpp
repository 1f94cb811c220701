#include "runtime/weight_update.h"

#include <algorithm>

#include "core/fail.h"
#include "core/parallel.h"
#include "runtime/context.h"
#include "runtime/conversion.h"

namespace roost {
namespace {

using Origin = WeightProgram::Origin;

/// Tensors side by side in one allocation, since on a GPU each costs more than filling it.
std::vector<Tensor> allocate_together(std::vector<Tensor> wanted) {
  std::map<Device, int64_t> used;
  for (const Tensor& tensor : wanted) used[tensor.device()] += slot_bytes(tensor.byte_count());
  std::map<Device, Tensor> blocks;
  for (auto& [device, bytes] : used)
    blocks[device] = allocate_tensor(DType::UInt8, {std::exchange(bytes, 0)}, device);
  for (Tensor& tensor : wanted) {
    int64_t& offset = used[tensor.device()];
    tensor = blocks[tensor.device()].viewed_as(tensor.dtype(), tensor.shape(), {}, offset);
    offset += slot_bytes(tensor.byte_count());
  }
  return wanted;
}

Move dense_move(void* to, DType dtype, const Tensor& from, bool is_checked) {
  return {to, from.data(), dtype, from.dtype(), {{from.element_count(), 1, 1}}, is_checked};
}

}  // namespace

const WeightSource* WeightUpdate::source_of(size_t origin) const {
  return origin < changes_.size() ? changes_[origin] : nullptr;
}

bool WeightUpdate::is_checked(size_t origin, DType from, DType to) const {
  const Origin& facts = store_.program_.origins[origin];
  // A cast that the model itself makes may overflow on purpose, as a mask's does.
  const bool is_imposed = (to == DType::Float16 && store_.precision_ == Precision::Float16) ||
                          (to == DType::BFloat16 && store_.precision_ == Precision::BFloat16);
  return (to == facts.dtype || is_imposed) && !facts.name.empty() && !converts_exactly(from, to);
}

Tensor WeightUpdate::checked_conversion(size_t origin, const Tensor& dense, DType dtype) const {
  Converted result = converted(dense, dtype, store_.threads_);
  if (result.has_overflowed && is_checked(origin, dense.dtype(), dtype))
    fail_overflow(store_.program_.origins[origin], dtype);
  return std::move(result.tensor);
}

void WeightUpdate::will_compute(size_t result) {
  for (const size_t weight : store_.program_.origins[result].operands) operands_.try_emplace(weight);
}

std::vector<Tensor> WeightUpdate::read(std::span<const size_t> origins) const {
  std::vector<Tensor> values(origins.size());
  std::vector<size_t> lazy;
  for (size_t i = 0; i < origins.size(); ++i) {
    const WeightSource* source = source_of(origins[i]);
    values[i] = source == nullptr ? store_.program_.origins[origins[i]].literal : source->tensor;
    if (source != nullptr && source->read) lazy.push_back(i);
  }
  if (lazy.empty()) return values;
  run_in_parallel(lazy.size(), [&](size_t task) {
    const size_t origin = origins[lazy[task]];
    const WeightSource& source = *source_of(origin);
    const Tensor& value = values[lazy[task]] = source.read();
    if (value.dtype() != source.dtype || value.shape() != source.shape) {
      fail<WeightError>("the source of '{}' promised {}{}, but gave {}{}",
                        store_.program_.origins[origin].name, to_string(source.dtype),
                        to_string(source.shape), to_string(value.dtype()), to_string(value.shape()));
    }
  });
  return values;
}

Tensor WeightUpdate::operand(size_t origin) const {
  const Origin& facts = store_.program_.origins[origin];
  if (origin >= store_.program_.weight_count) return facts.literal;
  if (const auto kept = operands_.find(origin); kept != operands_.end()) {
    if (const std::optional<Tensor>& value = kept->second) return *value;
  }
  return checked_conversion(origin, store_.view(origin), facts.dtype);
}

std::vector<Tensor> WeightUpdate::compute(std::span<const size_t> results) {
  std::vector<Tensor> values;
  std::map<int, std::vector<size_t>> by_graph;
  for (const size_t result : results) {
    const Origin& origin = store_.program_.origins[result];
    by_graph[origin.graph].push_back(values.size());
    values.push_back(
        Tensor::view(nullptr, origin.dtype, origin.shape, store_.kernels_[origin.graph]->device));
  }
  values = allocate_together(std::move(values));
  for (const auto& [graph, positions] : by_graph) {
    const Program& kernel = *store_.kernels_[graph];
    std::shared_ptr<void> record;
    if (!kernel.plan.fault_sites.empty())
      record = backend_for(kernel.device).allocate_shared(kernel.device, sizeof(Fault));
    Fault* fault = record ? new (record.get()) Fault() : nullptr;
    std::vector<Tensor> inputs;
    ExecutionContext context(kernel, {});
    for (const size_t position : positions) {
      inputs.clear();
      for (const size_t origin : store_.program_.origins[results[position]].operands)
        inputs.push_back(operand(origin));
      context.run({{}, inputs, {&values[position], 1}, fault, {}});
      context.wait();
      if (fault != nullptr && fault->site != 0) kernel.raise(*fault, "");
    }
  }
  return values;
}

WeightUpdate::Form WeightUpdate::choose_form(size_t origin, Tensor value,
                                             const WeightProgram::Piece& piece) const {
  const Device& device = store_.program_.slots[piece.slot].device;
  const DType canonical = store_.program_.origins[origin].canonical;
  const bool converts = mover_for(device).converts();
  // Each piece must be made from the canonical value, or an engine would differ from its own saved file.
  if (!converts_exactly(value.dtype(), canonical) && piece.dtype != canonical)
    value = checked_conversion(origin, value, canonical);

  const WeightSource* source = source_of(origin);
  const bool may_change = is_live_ && source != nullptr && source->confirm;
  if (value.device() == device && (converts || value.dtype() == piece.dtype) && !may_change)
    return {origin, device, piece.dtype, std::move(value)};
  if (!value.device().is_host()) value = copy_to(value, Device());
  if (device.is_host() && !may_change) return {origin, device, piece.dtype, std::move(value)};
  const DType dtype = converts && converts_exactly(value.dtype(), piece.dtype) ? value.dtype() : piece.dtype;
  return {origin, device, piece.dtype, std::move(value), dtype};
}

void WeightUpdate::upload(std::vector<Form>& forms) {
  std::vector<Tensor> places;
  for (const Form& form : forms) {
    if (form.uploaded_as)
      places.push_back(Tensor::view(nullptr, *form.uploaded_as, form.tensor.shape(), form.device));
  }
  places = allocate_together(std::move(places));
  std::map<Device, Moves> uploads;
  auto place = places.begin();
  for (Form& form : forms) {
    if (!form.uploaded_as) continue;
    Moves& list = uploads[form.device];
    const bool checks = is_checked(form.origin, form.tensor.dtype(), place->dtype());
    list.moves.push_back(dense_move(place->data(), place->dtype(), form.tensor, checks));
    list.origins.push_back(form.origin);
    std::swap(form.tensor, *place++);
  }
  for (const auto& [device, list] : uploads) {
    if (const auto failed = mover_for(device).upload(device, list.moves, store_.threads_))
      fail_overflow(store_.program_.origins[list.origins[*failed]], list.moves[*failed].to_dtype);
  }
}

void WeightUpdate::add_moves(const Form& form) {
  const Tensor& value = held_.emplace_back(form.tensor);
  const bool checks = is_checked(form.origin, value.dtype(), form.piece_dtype);
  if (checks && is_live_) {
    checks_[form.device].moves.push_back(dense_move(nullptr, form.piece_dtype, value, true));
    checks_[form.device].origins.push_back(form.origin);
  }
  Moves& list = commits_[form.device];
  for (const WeightProgram::Piece& piece : store_.program_.origins[form.origin].pieces) {
    if (piece.dtype != form.piece_dtype || store_.program_.slots[piece.slot].device != form.device) continue;
    const char* from =
        static_cast<const char*>(value.data()) + piece.region.from * element_bytes(value.dtype());
    list.moves.push_back(
        {store_.address_of(piece), from, piece.dtype, value.dtype(), piece.region.axes, checks && !is_live_});
    list.origins.push_back(form.origin);
  }
}

void WeightUpdate::stage(std::span<const size_t> origins) {
  if (origins.empty()) return;
  const WeightProgram& program = store_.program_;
  const std::vector<Tensor> values = program.origins[origins[0]].graph < 0 ? read(origins) : compute(origins);
  std::vector<Form> forms;
  forms.reserve(origins.size());
  for (size_t i = 0; i < origins.size(); ++i) {
    const Origin& origin = program.origins[origins[i]];
    const WeightSource* source = source_of(origins[i]);
    const Tensor value = made_dense(values[i], store_.threads_);
    if (source != nullptr && source->confirm) unconfirmed_.push_back(source);
    if (const auto kept = operands_.find(origins[i]); kept != operands_.end() && source != nullptr) {
      const Tensor own = source->confirm ? copy_to(value, value.device()) : value;
      kept->second =
          own.dtype() == origin.dtype
              ? own
              : checked_conversion(origins[i], checked_conversion(origins[i], own, origin.canonical),
                                   origin.dtype);
    }
    const auto first = std::ssize(forms);
    for (const WeightProgram::Piece& piece : origin.pieces) {
      const auto serves = [&](const Form& form) {
        return form.piece_dtype == piece.dtype && form.device == program.slots[piece.slot].device;
      };
      if (std::none_of(forms.begin() + first, forms.end(), serves))
        forms.push_back(choose_form(origins[i], value, piece));
    }
  }
  upload(forms);
  for (const Form& form : forms) add_moves(form);
}

void WeightUpdate::run(const std::map<Device, Moves>& by_device) const {
  for (const auto& [device, list] : by_device) {
    if (const auto failed = mover_for(device).move(device, list.moves, store_.threads_))
      fail_overflow(store_.program_.origins[list.origins[*failed]], list.moves[*failed].to_dtype);
  }
}

void WeightUpdate::check() const {
  for (const WeightSource* source : unconfirmed_) source->confirm();
  run(checks_);
}

void WeightUpdate::commit() const {
  run(commits_);
  if (!is_live_) check();
}

}  // namespace roost
