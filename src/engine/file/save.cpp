#include <functional>
#include <set>

#include "engine/file/engine_file.h"
#include "engine/file/entries.h"
#include "engine/state.h"
#include "engine/variants.h"
#include "engine/weights.h"
#include "formats/graph/graph_text.h"
#include "ir/rewrite.h"
#include "target/calls.h"

namespace roost {
namespace {

formats::SealedEntry entry_of(const Tensor& tensor) {
  return {tensor.dtype(), tensor.shape(), [tensor] { return tensor; }};
}

/// It borrows the bytes.
formats::SealedEntry entry_of(const std::string& bytes) {
  return entry_of(Tensor::view(const_cast<char*>(bytes.data()), DType::UInt8, {std::ssize(bytes)}));
}

}  // namespace

void write_engine(const Engine& engine, bool with_values, Attachments attachments,
                  const formats::Sink& sink) {
  const Engine::State& state = engine.state();
  attachments.merge(save_variants(state));
  attachments.insert(state.attachments.begin(), state.attachments.end());
  const formats::GraphText graph = formats::write_graph(state.graph);
  const KernelSet::Entries kernels = state.options.kernels->kept();

  std::map<std::string, formats::SealedEntry> all{{entries::graph(), entry_of(graph.json)}};
  for (size_t i = 0; i < graph.literals.size(); ++i) all[entries::literal(i)] = entry_of(graph.literals[i]);
  for (const auto& [key, bytes] : kernels) all[entries::kernel(key)] = entry_of(bytes);
  for (const auto& [name, bytes] : attachments) all[entries::attachment(name)] = entry_of(bytes);
  with_weights(state, [&](std::span<const HeldWeight> weights) {
    for (const HeldWeight& weight : weights) {
      if (with_values && weight.has_value)
        all[entries::weight(weight.name)] = {weight.dtype, weight.shape,
                                             std::bind_front(weight.read, Device())};
    }
    formats::write_sealed(write_record(state.target, state.options), all, sink);
  });
}

void Engine::save(const std::filesystem::path& path, bool weights) const {
  formats::write_atomically(path, [&](const formats::Sink& sink) { write_engine(*this, weights, {}, sink); });
}

std::vector<std::string> Engine::libraries() const {
  std::set<std::string> names = state_->options.kernels->libraries();
  for (const Value node : all_nodes(state_->graph)) {
    const auto* call = node->as<op::Call>();
    if (call == nullptr) continue;
    if (!call->framework.empty() && (call->requested || !has_custom_kernel(call->name)))
      names.insert(call->framework);
    const std::string family = call->name.substr(0, call->name.find_first_of(".:"));
    // These come with PyTorch.
    if (family != "aten" && family != "prims") names.insert(family);
  }
  return {names.begin(), names.end()};
}

}  // namespace roost
