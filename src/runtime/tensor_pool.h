#pragma once

#include <map>
#include <memory>
#include <mutex>

#include "roost/tensor.h"

namespace roost {

/// Reuses the memory of tensors that have been dropped, since a driver's allocation can cost more than the
/// stage that it is for. It never holds much more than was in use at once. Tensors may outlive it.
class TensorPool : public std::enable_shared_from_this<TensorPool> {
 public:
  /// Drop the result only once the work that uses it is done.
  Tensor allocate(DType dtype, Extents shape, const Device& device);

 private:
  using Class = std::pair<Device, int64_t>;

  std::shared_ptr<void> take(const Class& size);
  void give_back(const Class& size, std::shared_ptr<void> memory);

  std::mutex mutex_;
  std::multimap<Class, std::shared_ptr<void>> idle_;
  int64_t idle_bytes_ = 0;
  int64_t used_bytes_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace roost
