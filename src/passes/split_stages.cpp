#include "passes/split_stages.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "core/fail.h"
#include "ir/operator_table.h"
#include "ir/requirement.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

using ById = std::map<int, Value>;

class Splitter {
 public:
  /// `measured` says, of each symbol that the graph inherits, whether a Control gave it its value.
  Splitter(const Graph& graph, const Device& target, std::vector<bool> measured,
           std::vector<StagedGraph::Stage>& stages)
      : graph_(graph),
        target_(target),
        stages_(stages),
        uses_(graph),
        measured_(std::move(measured)),
        known_after_(graph.symbols.size(), unknown),
        homes_(graph.nodes.size(), unknown),
        slots_(graph.nodes.size(), -1) {
    script_.symbols = graph.symbols;
    script_.inherited = static_cast<int>(measured_.size());
    std::fill_n(known_after_.begin(), script_.inherited, outside);
    measured_.resize(graph.symbols.size());
    const std::vector<bool> invariant = find_invariant_nodes(graph);
    const std::vector<bool> generated = find_generated_nodes(graph);
    for (const auto& node : graph.nodes)
      remade_.push_back(invariant[node->id] || generated[node->id] || is_view(*node) || is_widening(*node));
  }

  Script run(bool is_body) && {
    for (const Value input : graph_.inputs) {
      script_.inputs.push_back(describe(input->as<op::Input>()->name, input->type));
      slot_of(input);
      homes_[input->id] = outside;
      learn_symbols(input->shape(), outside, is_body);
    }
    find_cuts();
    // Backwards, since the later stages say what the earlier ones must hand on.
    std::vector<Script::Step> steps;
    for (int cut = static_cast<int>(cuts_.size()); cut-- > 0;) {
      if (cuts_[cut].control != nullptr) steps.push_back(control_step(cut));
      if (!cuts_[cut].exports.empty() || !cuts_[cut].effects.empty()) steps.push_back(stage_step(cut));
    }
    script_.steps.assign(std::make_move_iterator(steps.rbegin()), std::make_move_iterator(steps.rend()));
    script_.requirements = requirements_known(outside, outside);
    add_outputs();
    release_dead_slots();
    return std::move(script_);
  }

 private:
  static constexpr int outside = -1;
  static constexpr int unknown = INT32_MAX;

  /// A stage, and the Control after it.
  struct Cut {
    ById exports;
    std::vector<Value> effects;
    Value control = nullptr;
  };

  TensorInfo describe(std::string name, const Type& type) const {
    return {std::move(name), type.dtype,
            type.shape,      type.device == Device::target() ? target_ : type.device,
            type.container,  type.container == Container::Tensor};
  }

  int slot_of(Value value) {
    int& slot = slots_[value->id];
    if (slot < 0) {
      slot = static_cast<int>(script_.slots.size());
      script_.slots.emplace_back();
    }
    return slot;
  }

  void learn_symbols(const Shape& shape, int cut, bool is_measured) {
    for (const Size& size : shape) {
      for (const int id : symbols_in(size)) {
        if (known_after_[id] != unknown) continue;
        known_after_[id] = cut;
        measured_[id] = is_measured;
      }
    }
  }

  std::vector<Requirement> requirements_known(int from, int to) {
    if (requirements_by_cut_.empty()) {
      for (const Requirement& requirement : graph_.requirements) {
        int cut = outside;
        for (const int id : symbols_in(requirement.amount)) cut = std::max(cut, known_after_[id]);
        requirements_by_cut_.emplace(cut, requirement);
      }
    }
    std::vector<Requirement> known;
    for (auto entry = requirements_by_cut_.lower_bound(from); entry != requirements_by_cut_.upper_bound(to);
         ++entry)
      known.push_back(entry->second);
    return known;
  }

  /// Gives the node, and all that it needs, to the last cut unless they have a home already.
  void compute(Value root) {
    const int cut = static_cast<int>(cuts_.size()) - 1;
    for (std::vector<Value> pending{root}; !pending.empty();) {
      const Value node = pending.back();
      pending.pop_back();
      if (homes_[node->id] != unknown) continue;
      homes_[node->id] = cut;
      pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
      if (node->is<op::Call>()) {
        for (const Value result : uses_.readers(node)) homes_[result->id] = cut;
      }
    }
  }

  /// Has the value in a slot by the end of the last cut's stage.
  void demand(Value value) {
    if (slots_[value->id] >= 0) return;
    const int slot = slot_of(value);
    const std::optional<Scalar> uniform =
        element_count(value->shape()) == 1 ? uniform_value(value) : std::nullopt;
    if (uniform) {
      script_.slots[slot] = Tensor::of(value->dtype(), Extents(value->rank(), 1), {&*uniform, 1});
    } else if (const auto* literal = value->as<op::Literal>()) {
      script_.slots[slot] = literal->tensor;
    } else {
      compute(value);
      hand_on(value, remade_[value->id] ? static_cast<int>(cuts_.size()) - 1 : homes_[value->id]);
    }
  }

  void hand_on(Value value, int cut) {
    if (cut != outside) cuts_[cut].exports.emplace(value->id, value);
  }

  void find_cuts() {
    cuts_.emplace_back();
    for (const auto& node : graph_.nodes) {
      if (!has_effects(*node)) continue;
      if (node->is<op::Call>()) {
        compute(node.get());
        cuts_.back().effects.push_back(node.get());
        continue;
      }
      for (const Value operand : node->inputs) demand(operand);
      for (const Value result : uses_.readers(node.get())) homes_[result->id] = outside;
      for (const op::CallResult& result : results_of(*node))
        learn_symbols(result.shape, static_cast<int>(cuts_.size()) - 1, true);
      cuts_.back().control = node.get();
      cuts_.emplace_back();
    }
    for (const Output& output : graph_.outputs) demand(output.value);
  }

  Script::Step control_step(int cut) {
    const Value node = cuts_[cut].control;
    Script::Step step{.control = *node->as<op::Control>(), .source = node->source};
    const std::vector<bool> inherited(measured_.begin(), measured_.begin() + step.control.inherited);
    for (const auto& body : std::exchange(step.control.bodies, {}))
      step.bodies.push_back(Splitter(*body, target_, inherited, stages_).run(true));
    for (const Value operand : node->inputs) step.operands.push_back(slots_[operand->id]);
    for (const op::CallResult& result : step.control.results) {
      step.result_types.push_back(
          describe(node->source, {result.dtype, result.shape, Device(), result.container}));
    }
    step.results.assign(step.control.results.size(), -1);
    for (const Value result : uses_.readers(node))
      step.results[result->as<op::Result>()->index] = slots_[result->id];
    step.requirements = requirements_known(cut, cut);
    return step;
  }

  /// The nodes that a stage computes, and those that it reads from slots.
  std::pair<ById, ById> contents_of(int cut) const {
    ById computed;
    ById read;
    std::vector<Value> pending = cuts_[cut].effects;
    for (const auto& entry : cuts_[cut].exports) pending.push_back(entry.second);
    while (!pending.empty()) {
      const Value node = pending.back();
      pending.pop_back();
      const bool is_here = remade_[node->id] || homes_[node->id] == cut;
      if ((is_here ? computed : read).emplace(node->id, node).second && is_here)
        pending.insert(pending.end(), node->inputs.begin(), node->inputs.end());
    }
    return {std::move(computed), std::move(read)};
  }

  Script::Step stage_step(int cut) {
    Script::Step step{.stage = static_cast<int>(stages_.size())};
    GraphBuilder builder;
    for (const FactorPtr& symbol : graph_.symbols) builder.symbol(symbol->name, symbol->range);
    std::set<int> symbols;
    const auto note_symbols = [&](const Size& size) { symbols.merge(symbols_in(size)); };

    const auto [computed, read] = contents_of(cut);
    ById made;
    for (const auto& [id, node] : read) {
      builder.set_device(node->type.device);
      made[id] = builder.input(std::to_string(made.size()), node->dtype(), node->shape());
      std::ranges::for_each(node->shape(), note_symbols);
      hand_on(node, homes_[id]);
      step.operands.push_back(slot_of(node));
    }
    for (const auto& [id, node] : computed) {
      std::vector<Value> inputs;
      for (const Value input : node->inputs) inputs.push_back(made.at(input->id));
      builder.set_source(node->source);
      builder.set_device(node->type.device);
      made[id] = builder.add(node->op, std::move(inputs));
      std::ranges::for_each(sizes_of(*node), note_symbols);
    }
    for (const auto& [id, node] : cuts_[cut].exports) {
      builder.output(std::to_string(step.results.size()), made.at(id));
      step.results.push_back(slot_of(node));
      step.result_types.push_back(describe(node->source, node->type));
    }
    step.symbols.assign(symbols.begin(), symbols.end());
    for (const int id : symbols) {
      if (known_after_[id] >= cut)
        fail<FormatError>("nothing determines the size {}", graph_.symbols[id]->name);
    }
    const bool is_measured = std::ranges::any_of(symbols, [&](int id) -> bool { return measured_[id]; });
    // Tuning has to know whether the optimal shape is a valid one.
    if (!is_measured) {
      for (Requirement& requirement : requirements_known(outside, outside))
        builder.require(std::move(requirement));
    }
    stages_.push_back({std::move(builder).finish(), is_measured});
    return step;
  }

  void add_outputs() {
    std::vector<Output> outputs = graph_.outputs;
    std::ranges::stable_sort(outputs, {}, [](const Output& output) { return output.updates.has_value(); });
    for (const auto& [name, value, updates] : outputs) {
      script_.outputs.push_back(describe(name, value->type));
      script_.output_slots.push_back(slots_[value->id]);
      if (updates) {
        script_.updated_inputs.push_back(std::ranges::find(script_.inputs, *updates, &TensorInfo::name) -
                                         script_.inputs.begin());
      }
    }
  }

  void release_dead_slots() {
    std::set<int> alive(script_.output_slots.begin(), script_.output_slots.end());
    for (size_t i = script_.steps.size(); i-- > 0;) {
      for (const int slot : script_.steps[i].operands) {
        if (alive.insert(slot).second) script_.steps[i].released.push_back(slot);
      }
    }
  }

  const Graph& graph_;
  const Device& target_;
  std::vector<StagedGraph::Stage>& stages_;
  Uses uses_;
  /// By symbol.
  std::vector<bool> measured_;
  std::vector<int> known_after_;
  /// By node. What costs next to nothing is made again by each stage that reads it.
  std::vector<bool> remade_;
  std::vector<int> homes_;
  std::vector<int> slots_;

  std::multimap<int, Requirement> requirements_by_cut_;
  std::vector<Cut> cuts_;
  Script script_;
};

}  // namespace

bool needs_stages(const Graph& graph) {
  const auto is_special = [](Value value) {
    return value->dtype() == DType::String || value->type.container != Container::Tensor;
  };
  return std::ranges::any_of(graph.inputs, is_special) ||
         std::ranges::any_of(graph.outputs, is_special, &Output::value) ||
         std::ranges::any_of(graph.nodes, [](const auto& node) { return node->template is<op::Control>(); });
}

StagedGraph split_stages(const Graph& graph, const Device& target) {
  StagedGraph staged;
  staged.script = Splitter(graph, target, {}, staged.stages).run(false);
  return staged;
}

}  // namespace roost
