#include "passes/fusion/grouping.h"

#include <algorithm>
#include <map>

#include "ir/operator_table.h"
#include "ir/rewrite.h"
#include "passes/fusion/index_map.h"

namespace roost {
namespace {

// These keep generated code, its parameter lists and the recursion that builds it small.
constexpr int most_nodes_in_kernel = 160;
constexpr int most_nodes_in_epilogue = 48;
constexpr size_t most_parts_to_choose_from = 4;

bool is_source(const Node& node) {
  return node.is<op::Input>() || node.is<op::Weight>() || node.is<op::Seed>();
}

/// Whether the node is no formula's work, and takes its operands dense.
bool is_external(const Node& node) {
  return node.is<op::Transfer>() || node.is<op::Call>() || node.is<op::Result>() || node.is<op::Sort>() ||
         node.is<op::Scatter>();
}

bool reads_whole_tensors(const Node& node) {
  return is_product(node) || node.is<op::Attention>() || is_external(node);
}

/// How the kernels that compute a node's readers would get at the node.
struct Access {
  /// The stored node whose kernel reads it.
  Value root = nullptr;
  /// The last node on the way from the root that moved the position, if any did.
  Value frame = nullptr;
  /// Each element is read at several positions of the kernel.
  bool repeated = false;
  /// It is read by several kernels or in several frames.
  bool shared = false;
};

class Grouper {
 public:
  explicit Grouper(const Graph& graph)
      : graph_(graph),
        uses_(graph),
        generated_(find_generated_nodes(graph)),
        groups_(graph.nodes.size()),
        in_epilogue_(graph.nodes.size()),
        accesses_(graph.nodes.size()),
        kernel_sizes_(graph.nodes.size()) {}

  std::vector<Grouping> run() && {
    for (const Output& output : graph_.outputs) groups_[skip_reshapes(output.value)->id].stored = true;
    for (const auto& node : graph_.nodes) {
      if (is_source(*node) || is_written_in_parts(*node) || node->is<op::Attention>() || is_external(*node)) {
        groups_[node->id].stored = true;
      }
      if (node->is<op::Bitcast>()) groups_[skip_reshapes(node->inputs[0])->id].stored = true;
      if (!reads_whole_tensors(*node)) continue;
      for (const Value operand : node->inputs) {
        const Value base =
            is_external(*node) || node->is<op::Conv>() ? skip_reshapes(operand) : choose_base(operand);
        groups_[base->id].stored = true;
        groups_[node->id].operand_bases.push_back(base);
      }
    }
    // Backwards, so that of two products that meet, the later one takes what follows.
    for (size_t id = graph_.nodes.size(); id-- > 0;) {
      if (is_product(*graph_.nodes[id])) grow_epilogue(graph_.nodes[id].get());
    }
    for (size_t id = graph_.nodes.size(); id-- > 0;) visit(graph_.nodes[id].get());
    return std::move(groups_);
  }

 private:
  /// The deepest node under the operand's views that strides can reach and that is worth storing whole.
  Value choose_base(Value operand) const {
    Value base = operand;
    for (Value view = operand; is_view(*view); view = view->inputs[0]) {
      const Value below = view->inputs[0];
      const bool worthwhile = groups_[below->id].stored || is_product(*below) ||
                              uses_.readers(below).size() > 1 || !view->is<op::Slice>() || is_view(*below);
      if (!worthwhile) break;
      if (strided_view(operand, below)) base = below;
    }
    return base;
  }

  /// Stores the furthest node that every use of the product passes through, element for element.
  void grow_epilogue(Value product) {
    std::map<int, Value> open{{product->id, product}};
    std::vector<Value> passed;
    Value root = product;
    while (std::ssize(passed) < most_nodes_in_epilogue) {
      const Value node = open.begin()->second;
      open.erase(open.begin());
      passed.push_back(node);
      const bool stored = groups_[node->id].stored;
      if (open.empty() && node->is<op::Map>() && (stored || !is_widening(*node))) root = node;
      const auto can_join = [&](Value reader) {
        return (reader->is<op::Map>() || reader->is<op::Reshape>()) && !in_epilogue_[reader->id];
      };
      if (stored || uses_.is_output(node) || !std::ranges::all_of(uses_.readers(node), can_join)) break;
      for (const Value reader : uses_.readers(node)) open.emplace(reader->id, reader);
    }
    for (const Value node : passed) in_epilogue_[node->id] = node->id <= root->id;
    groups_[root->id].stored = true;
    groups_[root->id].product = product;
  }

  /// Takes a Reduce or Scan into the root's kernel if both work on the same rows.
  bool join_rows(Value node, const Access& access) {
    const auto* reduce = node->as<op::Reduce>();
    const Rows rows{node->inputs[0]->shape(),
                    reduce != nullptr ? reduce->axes : std::vector{node->as<op::Scan>()->axis}};
    std::optional<Rows>& current = groups_[access.root->id].rows;
    const Shape& result = access.root->shape();
    const bool fits = current ? *current == rows : result == rows.shape || result == node->shape();
    if (access.frame != nullptr || !fits) return false;
    current = rows;
    return true;
  }

  bool can_inline(Value node, const Access& access) {
    if (in_epilogue_[node->id] || generated_[node->id] || is_view(*node) || is_widening(*node) ||
        node->is<op::Bitcast>())
      return true;
    if (access.shared || kernel_sizes_[access.root->id] > most_nodes_in_kernel) return false;
    if (const auto* map = node->as<op::Map>()) {
      // Kernels compute what is the same along a row once.
      const bool per_row = access.frame == nullptr && (node->rank() == 0 || node->size(-1) == 1);
      return !info(map->op).costly || !access.repeated || per_row;
    }
    if (node->is<op::Concat>()) return true;
    if (groups_[access.root->id].product != nullptr) return false;
    return node->is<op::Gather>() || join_rows(node, access);
  }

  void visit(Value node) {
    Access access = accesses_[node->id];
    Grouping& group = groups_[node->id];
    // Only operands that are read in place get here unread.
    if (!group.stored && access.root == nullptr) return;
    const bool folds_rows = node->is<op::Reduce>() || node->is<op::Scan>();
    if (group.stored || !can_inline(node, access)) {
      group.stored = true;
      access = {node, nullptr, false, false};
      if (folds_rows) join_rows(node, access);
    }
    if (reads_whole_tensors(*node) || node->is<op::Bitcast>()) return;

    ++kernel_sizes_[access.root->id];
    if (folds_rows) access.repeated = false;
    if (node->is<op::Broadcast>()) access.repeated = true;
    if (!node->is<op::Map>() && !node->is<op::Broadcast>() && !folds_rows) access.frame = node;
    for (size_t i = 0; i < node->inputs.size(); ++i) {
      Access& reached = accesses_[node->inputs[i]->id];
      // A Gather or a Concat reads each of its operands at a position of its own.
      const bool moves_each = node->is<op::Gather>() || node->is<op::Concat>();
      const bool conflicts = reached.root != nullptr &&
                             (reached.root != access.root || reached.frame != access.frame || moves_each);
      const bool repeated = access.repeated || (node->is<op::Gather>() && i > 0);
      reached = {access.root, access.frame, reached.repeated || repeated,
                 reached.shared || access.shared || conflicts};
    }
  }

  const Graph& graph_;
  Uses uses_;
  std::vector<bool> generated_;
  std::vector<Grouping> groups_;
  std::vector<bool> in_epilogue_;
  std::vector<Access> accesses_;
  std::vector<int> kernel_sizes_;
};

}  // namespace

std::vector<Grouping> group_nodes(const Graph& graph) { return Grouper(graph).run(); }

bool is_written_in_parts(const Node& node) {
  // A part that may be empty has no element to read while another part is the one chosen.
  const auto* concat = node.as<op::Concat>();
  return concat != nullptr &&
         (node.inputs.size() > most_parts_to_choose_from || std::ranges::any_of(node.inputs, [&](Value part) {
            return part->size(concat->axis).lower_bound() < 1;
          }));
}

Value skip_reshapes(Value value) {
  while (value->is<op::Reshape>()) value = value->inputs[0];
  return value;
}

}  // namespace roost
