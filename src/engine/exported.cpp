#include "roost/exported.h"

#include "engine/weights.h"
#include "frontend/pt2/model.h"
#include "roost/engine.h"

namespace roost {

ExportedModel ExportedModel::open(const std::filesystem::path& path) {
  return ExportedModel(std::make_shared<const pt2::Model>(pt2::read_model(path)));
}

Graph ExportedModel::graph(const ExportedInputs& inputs) const { return pt2::lower(*contents_, inputs); }

WeightSources ExportedModel::weights() const { return sources_of(contents_->weights); }

Engine compile(const ExportedModel& model, const WeightSources& weights, const CompileOptions& options,
               const ExportedInputs& inputs) {
  const Graph graph = model.graph(inputs);
  WeightSources sources = match_weights(graph, weights, {.strict = false});
  WeightSources own = model.weights();
  for (const aten::Source& source : model.contents().program.sources) {
    if (source.kind == aten::Source::Kind::Weight) sources.insert(own.extract(source.label));
  }
  return compile_with_sources(graph, sources, options,
                              weights.empty() ? MissingWeights::Allow : MissingWeights::Refuse);
}

}  // namespace roost
