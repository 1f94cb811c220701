#pragma once

#include <functional>
#include <map>
#include <string>

#include "formats/pickle.h"
#include "formats/storage.h"

namespace roost::formats {

/// The device that PyTorch's name for one stands for. A vendor's own name for a device that Roost has never
/// heard of is PyTorch's "privateuseone" renamed.
Device saved_device(std::string_view name);

/// Turns PyTorch's storages and its `_rebuild` calls into lazy tensors. Tensors that are not dense arrays of
/// a DType (sparse, quantised, nested) stay objects.
class TorchUnpickler : public Unpickler {
 public:
  /// Where the storage with a key and a size is.
  using Locate = std::function<Record(const std::string& key, int64_t bytes)>;

  TorchUnpickler(PickleInput& input, std::deque<Saved>& values, Locate locate, bool big_endian)
      : Unpickler(input, values), locate_(std::move(locate)), big_endian_(big_endian) {}

  /// By key, each as a vector of its elements.
  const std::map<std::string, LazyTensor>& storages() const { return storages_; }

 private:
  class Arguments;

  Saved* persistent(const Saved& id) override;
  Saved* rebuild(const std::string& name, const Saved::Items& items) override;

  Saved* from_storage(std::string_view function, const Arguments& arguments);
  Saved* from_numpy(const Arguments& arguments);
  Saved* without_storage(const Arguments& arguments);
  Saved* of_subclass(const Arguments& arguments);
  Saved* checked(LazyTensor tensor);
  Extents extents(const Saved* value, std::string_view role) const;

  Locate locate_;
  bool big_endian_;
  std::map<std::string, LazyTensor> storages_;
  int subclass_depth_ = 0;
};

}  // namespace roost::formats
