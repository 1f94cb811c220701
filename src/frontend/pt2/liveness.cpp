#include "frontend/pt2/liveness.h"

#include <algorithm>
#include <map>

#include "frontend/aten/table.h"

namespace roost::pt2 {
namespace {

/// Operators whose results are known to be new memory.
constexpr std::string_view allocating[] = {
    "aten.add",
    "aten.addmm",
    "aten.arange",
    "aten.batch_norm",
    "aten.bmm",
    "aten.cat",
    "aten.clone",
    "aten.conv1d",
    "aten.conv2d",
    "aten.conv3d",
    "aten.conv_transpose2d",
    "aten.convolution",
    "aten.div",
    "aten.embedding",
    "aten.empty",
    "aten.full",
    "aten.gelu",
    "aten.group_norm",
    "aten.layer_norm",
    "aten.lift_fresh_copy",
    "aten.linear",
    "aten.matmul",
    "aten.mm",
    "aten.mul",
    "aten.ones",
    "aten.relu",
    "aten.softmax",
    "aten.sub",
    "aten.zeros",
    "aten.zeros_like",
};

void add_reads(const aten::Argument& argument, std::vector<std::string>& names) {
  if (const auto* reference = std::get_if<aten::Reference>(&argument.held)) names.push_back(reference->name);
  if (const auto* list = std::get_if<std::vector<aten::Argument>>(&argument.held)) {
    for (const aten::Argument& element : *list) add_reads(element, names);
  }
}

std::vector<std::string> reads(const aten::Operation& operation) {
  std::vector<std::string> names;
  for (const auto& [key, argument] : operation.arguments) add_reads(argument, names);
  return names;
}

/// A view or an in-place operator shares the memory of its first argument alone.
std::vector<std::string> possible_aliases(const aten::Operation& operation) {
  if (std::ranges::count(allocating, aten::operator_name(operation.target)) > 0) return {};
  std::vector<std::string> names;
  for (const char* first : {"self", "input"}) {
    if (const auto found = operation.arguments.find(first); found != operation.arguments.end())
      add_reads(found->second, names);
  }
  return names.empty() ? reads(operation) : names;
}

bool writes(const aten::Operation& operation) {
  const std::string_view name = aten::operator_name(operation.target);
  return aten::is_in_place(name) && name != "aten.detach_";
}

/// Nothing is known of what an operator outside the table does to its arguments.
bool may_write_elsewhere(const aten::Operation& operation) {
  return operation.arguments.contains("out") || !aten::find_lowering(aten::operator_name(operation.target));
}

/// Joins the values that may share memory.
class Memories {
 public:
  std::string of(std::string name) const {
    for (auto found = parents_.find(name); found != parents_.end(); found = parents_.find(name))
      name = found->second;
    return name;
  }
  void join(const std::string& value, const std::string& older) {
    if (const std::string from = of(value), to = of(older); from != to) parents_[from] = to;
  }

 private:
  std::map<std::string, std::string> parents_;
};

}  // namespace

std::vector<std::string> needing_pytorch(const aten::Body& body) {
  std::vector<std::string> found;
  Memories memories;
  // When each value is defined and last read. The caller reads parameters and results after the end.
  const auto end = std::ssize(body.operations);
  std::map<std::string, std::pair<int64_t, int64_t>> lives;
  for (int64_t index = 0; index < end; ++index) {
    const aten::Operation& operation = body.operations[index];
    for (const std::string& name : reads(operation)) lives[name].second = index;
    for (const aten::Result& result : operation.results) {
      if (!result.tensor) continue;
      lives[result.name] = {index, index};
      for (const std::string& name : possible_aliases(operation)) memories.join(result.name, name);
    }
    for (const aten::Body& inner : operation.bodies)
      std::ranges::copy(needing_pytorch(inner), std::back_inserter(found));
  }
  std::vector<std::string> returned;
  add_reads({body.results}, returned);
  for (const std::string& name : returned) lives[name].second = end;
  for (const std::string& name : body.parameters) lives[name] = {-1, end};

  std::multimap<std::string, std::pair<int64_t, int64_t>> by_memory;
  for (const auto& [name, life] : lives) by_memory.emplace(memories.of(name), life);
  for (int64_t index = 0; index < end; ++index) {
    const aten::Operation& operation = body.operations[index];
    bool is_shared = may_write_elsewhere(operation);
    for (const std::string& name :
         writes(operation) ? possible_aliases(operation) : std::vector<std::string>()) {
      const auto [first, last] = by_memory.equal_range(memories.of(name));
      is_shared = is_shared || std::any_of(first, last, [&](const auto& entry) {
                    return entry.second.first < index && index < entry.second.second;
                  });
    }
    if (is_shared) found.emplace_back(aten::operator_name(operation.target));
  }
  return found;
}

std::set<std::string> remove_dead(aten::Body& body) {
  std::vector<std::string> returned;
  add_reads({body.results}, returned);
  std::set<std::string> live(returned.begin(), returned.end());
  std::vector<aten::Operation> needed;
  for (auto operation = body.operations.rbegin(); operation != body.operations.rend(); ++operation) {
    const auto& results = operation->results;
    const bool has_effect =
        std::ranges::all_of(results, [](const auto& result) { return result.name.empty(); }) &&
        !operation->target.starts_with("aten._assert_tensor_metadata");
    const bool is_read =
        std::ranges::any_of(results, [&](const auto& result) { return live.contains(result.name); });
    if (!has_effect && !is_read && !writes(*operation) && !may_write_elsewhere(*operation)) continue;
    for (std::string& name : reads(*operation)) live.insert(std::move(name));
    for (aten::Body& inner : operation->bodies) remove_dead(inner);
    needed.push_back(std::move(*operation));
  }
  std::ranges::reverse(needed);
  body.operations = std::move(needed);
  return live;
}

}  // namespace roost::pt2
