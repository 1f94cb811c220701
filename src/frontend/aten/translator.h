#pragma once

#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "frontend/aten/call.h"
#include "frontend/aten/lower.h"
#include "frontend/aten/sympy.h"

namespace roost::aten {

/// A builder with the symbols, inputs and weights that the programs lowered into it share, by label.
struct Workspace {
  explicit Workspace(const Ranges& ranges);

  GraphBuilder builder;
  SymbolSizes sizes;
  std::map<std::pair<Source::Kind, std::string>, Value> sources;
};

/// Walks one program and applies the table to each operation. What the table lacks becomes a call to PyTorch.
class Translator {
 public:
  Translator(Workspace& workspace, const Program& program);

  /// The value of each sink.
  std::vector<Value> translate();

  /// What the trace assumed and the ranges do not prove: its guards, and that the lowered operations
  /// have the shapes that it recorded.
  std::vector<Truth> guards() const;
  const std::vector<Truth>& shape_agreements() const { return shape_agreements_; }

 private:
  /// For one of `outer`'s bodies.
  Translator(const Translator& outer, GraphBuilder& builder);

  struct Binding {
    /// A source is made when it is first read, on its reader's device.
    const Source* source = nullptr;
    Item item;
    bool traced_on_accelerator = false;
    /// As in op::CallOperand: such a value only passes from one PyTorch operator to another.
    std::string foreign_dtype = {};
  };

  Shape shape_of(const TracedTensor& tensor) const;
  Value make_source(const Source& source, const Device& device);
  Item resolve(const Argument& argument, const Device& device);
  Device device_for(const Operation& operation) const;
  bool can_resolve(const Operation& operation) const;
  std::string foreign_dtype(const Operation& operation) const;
  void translate(const std::vector<Operation>& operations);
  std::vector<Item> translate(const Body& body, const std::vector<Item>& operands);
  void translate(const Operation& operation);
  /// Returns why the table cannot take the operation, or nothing once it has.
  std::optional<std::string> try_lowering(const Operation& operation);
  void apply_lowering(const Operation& operation);
  void fall_back(const Operation& operation, std::string reason);
  op::CallArgument call_argument(const Argument& argument, const Device& device,
                                 std::vector<Value>& operands);
  void bind(const Result& result, Item item);
  Value sink_value(const Sink& sink);
  void refuse(std::string reason);

  Workspace& workspace_;
  GraphBuilder& builder_;
  const Program& program_;
  SymbolSizes symbols_;
  std::unordered_map<std::string, Binding> bindings_;
  std::vector<Truth> shape_agreements_;
  std::vector<std::string> refusals_;
  int turns_ = 0;
  /// The random draws so far, those of bodies included.
  std::shared_ptr<int64_t> streams_ = std::make_shared<int64_t>();
};

}  // namespace roost::aten
