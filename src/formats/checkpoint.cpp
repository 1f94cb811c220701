#include "roost/checkpoint.h"

#include "formats/safetensors.h"

namespace roost {

Checkpoint load_checkpoint(const std::filesystem::path& path, const CheckpointOptions& options) {
  formats::Safetensors contents = formats::read_safetensors(formats::File::open(path));
  const auto values = std::make_shared<std::deque<Saved>>();
  Saved::Dictionary root;
  for (auto& [name, tensor] : contents.tensors) {
    tensor.is_fake = options.fake;
    if (options.map_location) tensor.device = options.map_location(tensor.saved_device).value_or(Device());
    root.pairs.emplace_back(&values->emplace_back(Saved{name}), &values->emplace_back(Saved{tensor}));
  }
  return {values, values->emplace_back(Saved{root}), std::move(contents.metadata)};
}

}  // namespace roost
