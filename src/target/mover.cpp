#include "target/mover.h"

#include <algorithm>
#include <cstdlib>

namespace roost {
namespace {

Tensor side_of(const Move& move, const void* data, int64_t CopyAxis::*stride, const Device& device) {
  Extents shape;
  Extents strides;
  for (const CopyAxis& axis : move.axes) {
    shape.push_back(axis.extent);
    strides.push_back(axis.*stride);
  }
  return Tensor::view(const_cast<void*>(data), move.to_dtype, std::move(shape), device, std::move(strides));
}

class CopyingMover final : public Mover {
 public:
  bool converts() const override { return false; }

  std::optional<size_t> move(const Device& device, std::span<const Move> moves, int /*threads*/) override {
    Backend& backend = backend_for(device);
    const std::unique_ptr<Event> done = backend.make_event(device);
    for (const Move& move : moves) {
      backend.copy(side_of(move, move.to, &CopyAxis::to_stride, device),
                   side_of(move, move.from, &CopyAxis::from_stride, device), {});
    }
    if (done) {
      done->record({});
      done->wait();
    }
    return std::nullopt;
  }

  std::optional<size_t> upload(const Device& device, std::span<const Move> moves, int threads) override {
    for (size_t i = 0; i < moves.size(); ++i) {
      const Tensor converted = Tensor::empty(moves[i].to_dtype, {moves[i].element_count()});
      Move on_host = moves[i];
      on_host.to = converted.data();
      if (mover_for(Device()).move(Device(), {&on_host, 1}, threads)) return i;
      backend_for(device).copy(Tensor::view(moves[i].to, converted.dtype(), converted.shape(), device),
                               converted, {});
    }
    return std::nullopt;
  }
};

}  // namespace

int64_t Move::element_count() const {
  int64_t count = 1;
  for (const CopyAxis& axis : axes) count *= axis.extent;
  return count;
}

std::vector<CopyAxis> in_storage_order(std::vector<CopyAxis> axes) {
  std::ranges::sort(axes, std::greater(), [](const CopyAxis& axis) { return std::abs(axis.to_stride); });
  size_t count = 0;
  for (const CopyAxis axis : axes) {
    if (axis.extent == 1) continue;
    if (count > 0 && axes[count - 1].to_stride == axis.to_stride * axis.extent &&
        axes[count - 1].from_stride == axis.from_stride * axis.extent) {
      axes[count - 1] = {axes[count - 1].extent * axis.extent, axis.to_stride, axis.from_stride};
    } else {
      axes[count++] = axis;
    }
  }
  axes.resize(count);
  if (axes.empty()) axes.push_back({1, 1, 1});
  return axes;
}

Mover& mover_for(const Device& device) {
  static CopyingMover copying;
  auto* own = dynamic_cast<Mover*>(&backend_for(device));
  return own != nullptr ? *own : copying;
}

}  // namespace roost
