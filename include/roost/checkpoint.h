#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "roost/tensor.h"

namespace roost {

namespace formats {
class Storage;
}

/// A tensor whose bytes stay in a file until they are asked for. Asking throws FormatError if the file has
/// changed or is corrupt, and WeightError if the tensor is fake.
struct LazyTensor {
  DType dtype = DType::Float32;
  Extents shape;
  /// In elements, like the offset.
  Extents strides;
  int64_t storage_offset = 0;
  /// Where `load` puts it.
  Device device;
  Device saved_device;
  bool requires_grad = false;
  /// It has no bytes to give: it was loaded in fake mode or saved from the meta device.
  bool is_fake = false;
  /// The layout that an Ascend NPU held it in, such as "FRACTAL_NZ". The saved bytes are always strided.
  std::string npu_format;
  /// PyTorch's lazy negation and conjugation, which reading applies.
  bool negated = false;
  bool conjugated = false;
  /// Tensors that shared memory when they were saved have the same one.
  std::shared_ptr<formats::Storage> storage;

  /// On the host, with its own strides. Tensors of one storage share memory while any of them is alive.
  Tensor read() const;
  /// The same on `device`.
  Tensor load() const;
};

using LazyTensorMap = std::map<std::string, LazyTensor, std::less<>>;

/// One value in a checkpoint. Values belong to their Checkpoint, may be shared, and may form cycles.
struct Saved {
  using Items = std::vector<const Saved*>;
  using Pairs = std::vector<std::pair<const Saved*, const Saved*>>;

  struct Bytes {
    std::string data;
  };
  struct Sequence {
    enum class Kind : uint8_t { Tuple, List, Set, FrozenSet };
    Kind kind = Kind::Tuple;
    Items items;
  };
  struct Dictionary {
    Pairs pairs;
    bool ordered = false;
    /// What was set on an OrderedDict, such as a state dict's `_metadata`.
    const Saved* state = nullptr;
  };
  /// Anything else, as an inert record of what Python would have called and set.
  struct Object {
    /// Such as "argparse.Namespace".
    std::string name;
    /// A tuple, or null if the class or function itself was saved.
    const Saved* arguments = nullptr;
    const Saved* state = nullptr;
    Items items;
    Pairs pairs;
  };

  std::variant<std::monostate, bool, int64_t, double, std::string, Bytes, Sequence, Dictionary, Object,
               LazyTensor>
      value;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&value);
  }
};

/// The structure that was saved. Copies share it.
class Checkpoint {
 public:
  using Metadata = std::map<std::string, std::string, std::less<>>;

  Checkpoint(std::shared_ptr<const std::deque<Saved>> values, const Saved& root, Metadata metadata = {})
      : values_(std::move(values)), root_(&root), metadata_(std::move(metadata)) {}

  const Saved& root() const { return *root_; }
  /// A safetensors file's own.
  const Metadata& metadata() const { return metadata_; }

  /// Every tensor under `key`, named by the keys and positions that lead from there to it, joined with dots.
  /// `key` is such a name too; the empty one is the root. A whole module gives its `state_dict`.
  /// Throws WeightError if nothing has that key.
  LazyTensorMap tensors(std::string_view key = {}) const;
  /// The keys of the dictionaries and modules that may be state dicts: those with a tensor under a name.
  std::vector<std::string> state_dicts() const;

 private:
  std::shared_ptr<const std::deque<Saved>> values_;
  const Saved* root_;
  Metadata metadata_;
};

struct CheckpointOptions {
  /// Gives the device for what was saved on a device. If it gives none, that is the saved device if it is
  /// present or the load is fake, and else the host.
  std::function<std::optional<Device>(const Device& saved)> map_location;
  /// No tensor's bytes can be read, and no device need be present.
  bool fake = false;
};

/// Opens a PyTorch checkpoint (zip or legacy), a safetensors file, an index of shards, or a folder with one
/// of those. It reads no tensor's bytes and runs nothing that the file names.
Checkpoint load_checkpoint(const std::filesystem::path& path, const CheckpointOptions& options = {});

}  // namespace roost
