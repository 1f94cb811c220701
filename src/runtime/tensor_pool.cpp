#include "runtime/tensor_pool.h"

#include <algorithm>
#include <bit>

#include "target/backend.h"

namespace roost {
namespace {

/// Eight sizes for each power of two.
int64_t rounded_up(int64_t bytes) {
  const auto step =
      std::max<int64_t>(512, static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(bytes))) / 8);
  return (bytes / step + 1) * step;
}

}  // namespace

Tensor TensorPool::allocate(DType dtype, Extents shape, const Device& device) {
  const Class size{device, rounded_up(Tensor::view(nullptr, dtype, shape).byte_count())};
  const std::shared_ptr<void> memory = take(size);
  const std::shared_ptr<void> lease(memory.get(), [pool = shared_from_this(), size, memory](void* /*data*/) {
    pool->give_back(size, memory);
  });
  return Tensor::view(memory.get(), dtype, std::move(shape), device, {}, lease);
}

std::shared_ptr<void> TensorPool::take(const Class& size) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<void> memory;
  if (const auto found = idle_.find(size); found != idle_.end()) {
    memory = std::move(idle_.extract(found).mapped());
    idle_bytes_ -= size.second;
  } else {
    if (idle_bytes_ > 2 * peak_bytes_) {
      idle_.clear();
      idle_bytes_ = 0;
    }
    memory = backend_for(size.first).allocate(size.first, size.second);
  }
  used_bytes_ += size.second;
  peak_bytes_ = std::max(peak_bytes_, used_bytes_);
  return memory;
}

void TensorPool::give_back(const Class& size, std::shared_ptr<void> memory) {
  const std::lock_guard lock(mutex_);
  idle_.emplace(size, std::move(memory));
  idle_bytes_ += size.second;
  used_bytes_ -= size.second;
}

}  // namespace roost
