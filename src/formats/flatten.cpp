#include <algorithm>
#include <set>

#include "core/fail.h"
#include "roost/checkpoint.h"

namespace roost {
namespace {

constexpr size_t deepest = 200;
/// Values can be shared, so a small file can hold more paths than could ever be listed.
constexpr int64_t most_name_bytes = int64_t{1} << 28;

using Children = std::vector<std::pair<std::string, const Saved*>>;

const Saved* field(const Saved* dictionary, std::string_view name) {
  if (const auto* entries = dictionary ? dictionary->as<Saved::Dictionary>() : nullptr) {
    for (const auto& [key, value] : entries->pairs) {
      if (const auto* text = key->as<std::string>(); text && *text == name) return value;
    }
  }
  return nullptr;
}

void add_pairs(Children& children, const Saved::Pairs& pairs) {
  for (const auto& [key, value] : pairs) {
    if (const auto* text = key->as<std::string>()) children.emplace_back(*text, value);
    if (const auto* number = key->as<int64_t>()) children.emplace_back(std::to_string(*number), value);
  }
}

bool is_module(const Saved& value) {
  const auto* object = value.as<Saved::Object>();
  return object && field(object->state, "_parameters") && field(object->state, "_modules");
}

Children children_of(const Saved& value) {
  Children children;
  if (const auto* dictionary = value.as<Saved::Dictionary>()) {
    add_pairs(children, dictionary->pairs);
  } else if (const auto* sequence = value.as<Saved::Sequence>()) {
    for (const Saved* item : sequence->items) children.emplace_back(std::to_string(children.size()), item);
  } else if (const auto* object = value.as<Saved::Object>(); is_module(value)) {
    for (const std::string_view name : {"_parameters", "_buffers", "_modules"}) {
      const Saved* members = field(object->state, name);
      if (const auto* entries = members ? members->as<Saved::Dictionary>() : nullptr)
        add_pairs(children, entries->pairs);
    }
    const Saved* transient = field(object->state, "_non_persistent_buffers_set");
    if (const auto* names = transient ? transient->as<Saved::Sequence>() : nullptr) {
      for (const Saved* name : names->items) {
        const auto* text = name->as<std::string>();
        std::erase_if(children, [&](const auto& child) { return text && child.first == *text; });
      }
    }
  } else if (object) {
    add_pairs(children, object->pairs);
  }
  return children;
}

std::string dotted(const std::string& path, const std::string& name) {
  return path.empty() ? name : path + '.' + name;
}

/// Calls `visit(path, value, children)` for each path from the root, and goes on below it if that says so.
template <class Visit>
class Walk {
 public:
  explicit Walk(Visit visit) : visit_(std::move(visit)) {}

  void from(const Saved& value, const std::string& path) {
    if (!above_.insert(&value).second) return;
    const Children children = children_of(value);
    name_bytes_ += static_cast<int64_t>((path.size() + 16) * (children.size() + 1));
    if (above_.size() > deepest || name_bytes_ > most_name_bytes)
      fail<FormatError>("the checkpoint is nested too deeply or too often to name its tensors, at '{:.100}'",
                        path);
    if (visit_(path, value, children)) {
      for (const auto& [name, child] : children) from(*child, dotted(path, name));
    }
    above_.erase(&value);
  }

 private:
  Visit visit_;
  std::set<const Saved*> above_;
  int64_t name_bytes_ = 0;
};

}  // namespace

LazyTensorMap Checkpoint::tensors(std::string_view key) const {
  LazyTensorMap found;
  const std::string prefix = key.empty() ? "" : std::string(key) + '.';
  bool has_key = false;
  Walk([&](const std::string& path, const Saved& value, const Children& /*children*/) {
    const bool inside = path.starts_with(prefix);
    has_key = has_key || inside || path == key;
    const auto* tensor = value.as<LazyTensor>();
    if (inside && tensor && !found.emplace(path.substr(prefix.size()), *tensor).second)
      fail<FormatError>("the checkpoint has two tensors called '{}'", path);
    return inside || path.empty() || prefix.starts_with(path + '.');
  }).from(*root_, "");
  if (!has_key) fail<WeightError>("the checkpoint has nothing under the key '{}'", key);
  return found;
}

std::vector<std::string> Checkpoint::state_dicts() const {
  std::vector<std::string> keys;
  Walk([&](const std::string& path, const Saved& value, const Children& children) {
    const auto is_tensor = [](const auto& child) {
      return child.second->template as<LazyTensor>() != nullptr;
    };
    const bool whole = is_module(value);
    if (whole || (!value.as<Saved::Sequence>() && std::ranges::any_of(children, is_tensor)))
      keys.push_back(path);
    return !whole;
  }).from(*root_, "");
  return keys;
}

}  // namespace roost
