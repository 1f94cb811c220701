// Reads what PEFT's save_pretrained writes.
#include <cmath>
#include <fstream>
#include <nlohmann/json.hpp>
#include <regex>

#include "core/fail.h"
#include "roost/checkpoint.h"
#include "roost/weights.h"

namespace roost {
namespace {

using Json = nlohmann::ordered_json;

/// The regular expressions of the standard library recurse on long text.
constexpr size_t longest_pattern = 1000;

bool is_set(const Json& config, const char* key) {
  const auto found = config.find(key);
  return found != config.end() && !found->empty() && *found != false;
}

void apply_config(const Json& config, Adapter& adapter) {
  if (const std::string type = config.value("peft_type", "LORA"); type != "LORA")
    fail<UnsupportedError>("expected an adapter of type LORA, found {}", type);
  for (const char* variant : {"use_dora", "lora_bias", "use_qalora", "layer_replication", "target_parameters",
                              "alora_invocation_tokens", "trainable_token_indices"}) {
    if (is_set(config, variant))
      fail<UnsupportedError>("Roost merges only plain LoRA, but the adapter sets {}", variant);
  }
  adapter.fan_in_fan_out = is_set(config, "fan_in_fan_out");
  std::vector<std::pair<std::regex, double>> alphas;
  if (is_set(config, "alpha_pattern")) {
    for (const auto& entry : config.at("alpha_pattern").items()) {
      if (entry.key().size() > longest_pattern)
        throw std::regex_error(std::regex_constants::error_complexity);
      alphas.emplace_back(std::regex("(.*\\.)?(" + entry.key() + ")"), entry.value().get<double>());
    }
  }
  adapter.scaling = [alphas, usual = config.at("lora_alpha").get<double>(),
                     is_stabilized = is_set(config, "use_rslora")](const std::string& module, int64_t rank) {
    const auto own = std::ranges::find_if(alphas, [&](const auto& entry) {
      return module.size() <= longest_pattern && std::regex_match(module, entry.first);
    });
    const auto divisor = static_cast<double>(rank);
    return (own == alphas.end() ? usual : own->second) / (is_stabilized ? std::sqrt(divisor) : divisor);
  };
}

}  // namespace

Adapter load_adapter(const std::filesystem::path& path) {
  const bool is_file = std::filesystem::is_regular_file(path);
  const std::filesystem::path config = (is_file ? path.parent_path() : path) / "adapter_config.json";
  std::ifstream text(config);
  if (!text) fail<FormatError>("expected a PEFT adapter, but '{}' cannot be read", config.string());
  Adapter adapter;
  try {
    apply_config(Json::parse(text), adapter);
  } catch (const Json::exception& error) {
    fail<FormatError>("'{}' is not a LoRA configuration: {}", config.string(), error.what());
  } catch (const std::regex_error& error) {
    fail<FormatError>("'{}' has an alpha_pattern that is not a regular expression: {}", config.string(),
                      error.what());
  }
  std::filesystem::path tensors = is_file ? path : path / "adapter_model.safetensors";
  if (!exists(tensors) && exists(path / "adapter_model.bin")) tensors = path / "adapter_model.bin";
  adapter.tensors = sources_of(load_checkpoint(tensors).tensors());
  return adapter;
}

}  // namespace roost
