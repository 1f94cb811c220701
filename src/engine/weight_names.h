#pragma once

#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "roost/graph.h"
#include "roost/weights.h"

namespace roost {

/// What the names that users have mean to a graph, which must outlive this.
class WeightNames {
 public:
  struct Meaning {
    enum class Kind : uint8_t { Weight, Unused, Fixed, Unknown, OutsidePrefix };
    Kind kind = Kind::Unknown;
    /// The position in `weights`.
    size_t weight = 0;
    /// A weight has one too, if the graph also depends on its value.
    const Tensor* fixed = nullptr;
  };
  struct Weight {
    std::string_view name;
    DType dtype;
    Extents shape;
    /// More than one if it is tied.
    int name_count = 1;
  };

  explicit WeightNames(const Graph& graph);

  /// In the order of their names.
  const std::vector<Weight>& weights() const { return weights_; }

  /// With the prefix that is given, or else the one that makes sense of the most names. Throws WeightError
  /// if two make sense of them all.
  std::vector<Meaning> look_up(std::span<const std::string_view> names,
                               const std::optional<std::string>& prefix) const;
  /// By weight, its source among `given` or null. Throws WeightError for all that does not fit.
  std::vector<const WeightSource*> match(const WeightSources& given, const RefitOptions& options) const;
  /// The names in quotes, the first few with the known name that is most like them.
  std::string list_unknown(std::span<const std::string_view> names) const;

 private:
  struct Reading {
    std::string_view cut;
    std::string_view added;
  };

  Meaning meaning_of(std::string_view name, const Reading& reading) const;
  std::vector<Reading> readings_of(std::span<const std::string_view> names) const;
  bool is_plausible(const Reading& reading, std::span<const std::string_view> names) const;

  std::vector<Weight> weights_;
  std::unordered_map<std::string_view, Meaning> meanings_;
  /// The keys of `meanings_`, in order.
  std::vector<std::string_view> known_;
};

/// Whether an unused name is Roost's own note on the graph, and none of the model's.
inline bool is_mark(std::string_view name) { return name.starts_with('\0'); }

/// Why `source` cannot stand for a tensor of this type, if it cannot.
std::optional<std::string> misfit(const WeightSource& source, DType dtype, const Extents& shape);

/// In quotes. A long list ends with the number of those that it leaves out.
std::string list_names(std::span<const std::string> names);

}  // namespace roost
