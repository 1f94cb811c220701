#include "formats/onnx/structure.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "core/disk_cache.h"
#include "core/overloaded.h"

namespace roost::onnx {
namespace {

class Describer {
 public:
  std::string describe(const Model& model) && {
    add(model.opsets);
    add(model.graph);
    for (const auto& [key, function] : model.functions) {
      add(key);
      add(function.opsets);
      add(function.defaults);
      add(function.body);
    }
    return std::move(text_);
  }

 private:
  void add(std::string_view word) { text_ += fmt::format("{}:{}", word.size(), word); }
  void add(int64_t number) { text_ += fmt::format("{} ", number); }
  void add(double number) { text_ += fmt::format("{} ", number); }

  void add(const Opsets& opsets) {
    for (const auto& [domain, version] : opsets) add(fmt::format("{} {}", domain, version));
  }

  template <class T>
  void add(const std::vector<T>& items) {
    add(std::ssize(items));
    for (const T& item : items) add(item);
  }

  void add(const Attribute& attribute) {
    add(attribute.name);
    std::visit(Overloaded{[](std::monostate) {}, [&](const StoredTensor& tensor) { add(tensor.message); },
                          [&](const ValueType& type) { add(type.dtype ? to_string(*type.dtype) : ""); },
                          [&](const std::shared_ptr<GraphRecord>& body) { add(*body); },
                          [&](const Attribute::Reference& reference) { add(reference.name); },
                          [&](const auto& plain) { add(plain); }},
               attribute.held);
  }

  void add_value(const std::string& name) {
    const auto found = numbers_.find(name);
    add(found == numbers_.end() ? "'" + name : std::to_string(found->second));
  }

  void add(const NodeRecord& node) {
    add(function_key(node));
    add(std::ssize(node.inputs));
    for (const std::string& input : node.inputs) add_value(input);
    std::vector<const Attribute*> attributes;
    attributes.reserve(node.attributes.size());
    for (const Attribute& attribute : node.attributes) attributes.push_back(&attribute);
    std::ranges::sort(attributes, {}, &Attribute::name);
    for (const Attribute* attribute : attributes) add(*attribute);
    for (const std::string& output : node.outputs) {
      if (!output.empty()) numbers_[output] = count_++;
      add_value(output);
    }
  }

  void add(const GraphRecord& graph) {
    add(graph.nodes);
    for (const ValueRecord& output : graph.outputs) add_value(output.name);
  }

  std::string text_;
  /// Nodes' results, in the order of their making.
  std::unordered_map<std::string_view, int64_t> numbers_;
  int64_t count_ = 0;
};

}  // namespace

std::string structure_of(const Model& model) { return fingerprint(Describer().describe(model)); }

}  // namespace roost::onnx
