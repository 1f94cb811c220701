#include "engine/weight_names.h"

#include <algorithm>
#include <array>
#include <map>
#include <numeric>

#include "core/fail.h"
#include "core/text.h"
#include "ir/rewrite.h"
#include "runtime/conversion.h"

namespace roost {
namespace {

using Kind = WeightNames::Meaning::Kind;

constexpr size_t most_listed = 100;
constexpr size_t most_suggestions = 10;
/// What DistributedDataParallel and torch.compile put before a module's names.
constexpr std::array<std::string_view, 2> wrappers{"module.", "_orig_mod."};
/// Checkpoints that were converted from TensorFlow name a norm's parameters so.
constexpr std::array<std::pair<std::string_view, std::string_view>, 2> old_endings{
    {{".gamma", ".weight"}, {".beta", ".bias"}}};

std::string in_quotes(std::string_view name) { return fmt::format("'{}'", name); }

std::string listed(std::span<const std::string> items, std::string_view separator) {
  const size_t shown = std::min(items.size(), most_listed);
  return join(items.first(shown), separator) +
         (shown < items.size() ? fmt::format(" and {} more", items.size() - shown) : "");
}

bool is_only_wrappers(std::string_view prefix) {
  const auto found =
      std::ranges::find_if(wrappers, [&](std::string_view one) { return prefix.starts_with(one); });
  return found == wrappers.end() ? prefix.empty() : is_only_wrappers(prefix.substr(found->size()));
}

/// The empty one, and those that end in a dot and that all the names start with.
std::vector<std::string_view> shared_prefixes(std::span<const std::string_view> names) {
  std::string_view shared = names.empty() ? "" : names[0];
  for (const std::string_view name : names)
    shared = shared.substr(0, std::ranges::mismatch(shared, name).in1 - shared.begin());
  std::vector<std::string_view> prefixes{""};
  for (size_t dot = shared.find('.'); dot != std::string_view::npos; dot = shared.find('.', dot + 1))
    prefixes.push_back(shared.substr(0, dot + 1));
  return prefixes;
}

size_t edit_distance(std::string_view first, std::string_view second) {
  std::vector<size_t> row(second.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : first) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t cost =
          std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == second[i - 1] ? 0 : 1)});
      diagonal = std::exchange(row[i], cost);
    }
  }
  return row.back();
}

std::optional<std::string> change_to_fixed(const WeightSource& source, const Tensor& fixed) {
  if (auto reason = misfit(source, fixed.dtype(), fixed.shape())) return reason;
  // A file in a narrower type holds the value rounded.
  const DType dtype = converts_exactly(source.dtype, fixed.dtype()) ? source.dtype : fixed.dtype();
  if (!source.has_data() || are_equal_as(dtype, source.get(), fixed)) return std::nullopt;
  return "its value is part of the compiled graph and cannot change; compile the model again";
}

}  // namespace

std::optional<std::string> misfit(const WeightSource& source, DType dtype, const Extents& shape) {
  if (!source.defect.empty()) return source.defect;
  if (source.shape == shape && (source.dtype == dtype || (is_float(source.dtype) && is_float(dtype))))
    return std::nullopt;
  return fmt::format("expected {}{}, found {}{}", to_string(dtype), to_string(shape), to_string(source.dtype),
                     to_string(source.shape));
}

std::string list_names(std::span<const std::string> names) {
  std::vector<std::string> items;
  items.reserve(names.size());
  for (const std::string& name : names) items.push_back(in_quotes(name));
  return listed(items, ", ");
}

WeightNames::WeightNames(const Graph& graph) {
  std::map<std::string_view, const op::Weight*> by_name;
  for (const Value node : all_nodes(graph)) {
    if (const auto* weight = node->as<op::Weight>()) by_name.emplace(weight->name, weight);
  }
  for (const auto& [name, weight] : by_name) {
    meanings_[name] = {Kind::Weight, weights_.size()};
    weights_.push_back({name, weight->dtype, evaluate(weight->shape, {})});
  }
  for (const auto& [name, tensor] : graph.other_names.fixed)
    meanings_.emplace(name, Meaning{Kind::Fixed}).first->second.fixed = &tensor;
  for (const std::string& name : graph.other_names.unused) {
    if (!is_mark(name)) meanings_.emplace(name, Meaning{Kind::Unused});
  }
  for (const auto& [name, first] : graph.other_names.tied) {
    const Meaning meaning = meanings_.emplace(first, Meaning{Kind::Unused}).first->second;
    if (meanings_.emplace(name, meaning).second && meaning.kind == Kind::Weight)
      ++weights_[meaning.weight].name_count;
  }
  for (const auto& entry : meanings_) known_.push_back(entry.first);
  std::ranges::sort(known_);
}

WeightNames::Meaning WeightNames::meaning_of(std::string_view name, const Reading& reading) const {
  if (!name.starts_with(reading.cut)) return {Kind::OutsidePrefix};
  name.remove_prefix(reading.cut.size());
  if (const auto found = meanings_.find(name); reading.added.empty() && found != meanings_.end())
    return found->second;

  std::string own = std::string(reading.added).append(name);
  if (const auto found = meanings_.find(own); found != meanings_.end()) return found->second;
  // Compiling a model's parts one by one leaves the wrapper's name in the middle.
  constexpr std::string_view inner_wrapper = "._orig_mod.";
  for (size_t at = own.find(inner_wrapper); at != std::string::npos; at = own.find(inner_wrapper))
    own.replace(at, inner_wrapper.size(), ".");
  for (const auto& [old_ending, ending] : old_endings) {
    if (own.ends_with(old_ending) && !meanings_.contains(own))
      own.replace(own.size() - old_ending.size(), old_ending.size(), ending);
  }
  const auto found = meanings_.find(own);
  return found == meanings_.end() ? Meaning() : found->second;
}

/// Cutting all but "weight" off a mistyped name must not turn it into the name of the top module's own.
bool WeightNames::is_plausible(const Reading& reading, std::span<const std::string_view> names) const {
  return is_only_wrappers(reading.cut) || names.size() >= weights_.size() ||
         std::ranges::any_of(names, [&](std::string_view name) {
           return name.find('.', reading.cut.size()) != std::string_view::npos;
         });
}

std::vector<WeightNames::Reading> WeightNames::readings_of(std::span<const std::string_view> names) const {
  std::vector<Reading> readings;
  const std::vector<std::string_view> additions = shared_prefixes(known_);
  for (const std::string_view cut : shared_prefixes(names)) {
    for (const std::string_view added : additions) {
      const bool replaces = !is_only_wrappers(cut) && !is_only_wrappers(added);
      if (!replaces && (cut.empty() || !added.starts_with(cut)) && is_plausible({cut, added}, names))
        readings.push_back({cut, added});
    }
  }
  return readings;
}

std::vector<WeightNames::Meaning> WeightNames::look_up(std::span<const std::string_view> names,
                                                       const std::optional<std::string>& prefix) const {
  const auto read_as = [&](const Reading& reading) {
    std::vector<Meaning> meanings;
    meanings.reserve(names.size());
    for (const std::string_view name : names) meanings.push_back(meaning_of(name, reading));
    return meanings;
  };
  const auto unknown = [](const std::vector<Meaning>& meanings) {
    return std::ranges::count(meanings, Kind::Unknown, &Meaning::kind);
  };
  if (prefix) {
    const std::string whole =
        prefix->empty() || prefix->ends_with('.') || prefix->ends_with('/') ? *prefix : *prefix + ".";
    const bool is_there =
        std::ranges::any_of(names, [&](std::string_view name) { return name.starts_with(whole); });
    return read_as(is_there ? Reading{whole, ""} : Reading{"", whole});
  }
  std::vector<Meaning> best = read_as({});
  if (unknown(best) == 0) return best;
  Reading chosen;
  for (const Reading& reading : readings_of(names)) {
    std::vector<Meaning> meanings = read_as(reading);
    if (unknown(meanings) == 0 && unknown(best) == 0) {
      fail<WeightError>("'{0}' may mean '{1}{2}' or '{3}{4}'; say which with prefix", names[0], chosen.added,
                        names[0].substr(chosen.cut.size()), reading.added,
                        names[0].substr(reading.cut.size()));
    }
    if (unknown(meanings) >= unknown(best)) continue;
    best = std::move(meanings);
    chosen = reading;
  }
  return best;
}

std::string WeightNames::list_unknown(std::span<const std::string_view> names) const {
  constexpr size_t longest_compared = 200;
  std::vector<std::string> items;
  std::string advice;
  for (const std::string_view name : names) {
    items.push_back(in_quotes(name));
    if (items.size() > most_suggestions || known_.empty()) continue;
    std::vector<size_t> distances;
    distances.reserve(known_.size());
    for (const std::string_view known : known_)
      distances.push_back(edit_distance(name.substr(0, longest_compared), known.substr(0, longest_compared)));
    const std::string_view nearest = known_[std::ranges::min_element(distances) - distances.begin()];
    items.back() += fmt::format(" (nearest: '{}')", nearest);
    const std::string_view start = name.substr(0, name.size() - std::min(name.size(), nearest.size()));
    if (name.ends_with(nearest) && start.ends_with('.'))
      advice = fmt::format("; prefix=\"{}\" would take only the names that start so", start);
  }
  return listed(items, ", ") + advice;
}

std::vector<const WeightSource*> WeightNames::match(const WeightSources& given,
                                                    const RefitOptions& options) const {
  std::vector<std::string_view> names;
  names.reserve(given.size());
  for (const auto& entry : given) names.emplace_back(entry.first);
  const std::vector<Meaning> meanings = look_up(names, options.prefix);

  std::vector<const WeightSource*> sources(weights_.size());
  std::vector<std::string_view> given_as(weights_.size());
  std::vector<std::string_view> unknown;
  std::vector<std::string> problems;
  auto meaning = meanings.begin();
  for (const auto& [name, source] : given) {
    const auto [kind, index, fixed] = *meaning++;
    std::optional<std::string> problem;
    if (kind == Kind::Unknown) unknown.emplace_back(name);

    if (kind == Kind::Weight) {
      const Weight& weight = weights_[index];
      const WeightSource* twin = sources[index];
      problem = misfit(source, weight.dtype, weight.shape);
      if (twin == nullptr || !twin->has_data()) {
        sources[index] = &source;
        given_as[index] = name;
      } else if (!problem && !misfit(*twin, weight.dtype, weight.shape) && source.has_data() &&
                 !are_equal_as(weight.dtype, twin->get(), source.get())) {
        problem = fmt::format("it is tied to '{}', but their values differ", given_as[index]);
      }
    }
    if (fixed != nullptr && !problem) problem = change_to_fixed(source, *fixed);
    if (problem) problems.push_back(fmt::format("'{}': {}", name, *problem));
  }

  std::vector<std::string> missing;
  for (size_t index = 0; index < weights_.size() && options.strict; ++index) {
    if (sources[index] == nullptr) missing.emplace_back(weights_[index].name);
  }
  std::string message = problems.empty() ? "" : "\n  " + listed(problems, "\n  ");
  if (!unknown.empty()) message += "\n  unknown: " + list_unknown(unknown);
  if (!missing.empty()) message += "\n  missing: " + list_names(missing);
  if (!message.empty()) fail<WeightError>("the weights do not fit the model:{}", message);
  return sources;
}

}  // namespace roost
