#include "frontend/aten/fallback.h"

#include <algorithm>
#include <array>

#include "frontend/aten/table.h"

namespace roost::aten {
namespace {

/// What an operator's indices count along.
enum class Along : uint8_t { Rows, FirstAxis, Dim, AllElements, EachAxis, Classes };

struct Indexing {
  std::string_view name;
  Along along;
  bool from_end = false;
  std::string_view index = "index";
  std::string_view data = "self";
};

constexpr std::array indexings{
    Indexing{"aten.embedding", Along::Rows, false, "indices", "weight"},
    Indexing{"aten.embedding_bag", Along::FirstAxis, false, "indices", "weight"},
    Indexing{"aten._embedding_bag", Along::FirstAxis, false, "indices", "weight"},
    Indexing{"aten._embedding_bag_forward_only", Along::FirstAxis, false, "indices", "weight"},
    Indexing{"aten.gather", Along::Dim},
    Indexing{"aten.index_add", Along::Dim},
    Indexing{"aten.index_copy", Along::Dim},
    Indexing{"aten.index_fill", Along::Dim, true},
    Indexing{"aten.index_reduce", Along::Dim},
    Indexing{"aten.index_select", Along::Dim},
    Indexing{"aten.scatter", Along::Dim},
    Indexing{"aten.scatter_add", Along::Dim},
    Indexing{"aten.scatter_reduce", Along::Dim},
    Indexing{"aten.put", Along::AllElements, true},
    Indexing{"aten.take", Along::AllElements, true},
    Indexing{"aten.index", Along::EachAxis, true, "indices"},
    Indexing{"aten.index_put", Along::EachAxis, true, "indices"},
    Indexing{"aten.one_hot", Along::Classes, false, "self"},
};

template <class T>
const T& argument(const op::Call& call, std::string_view name) {
  return std::get<T>(call.arguments.at(std::string(name)).held);
}

std::vector<op::CallIndex> along_each_axis(const std::vector<op::CallArgument>& entries, const Shape& shape,
                                           std::span<const Value> operands) {
  std::vector<op::CallIndex> indices;
  size_t axis = 0;
  for (const op::CallArgument& entry : entries) {
    const auto* operand = std::get_if<op::CallOperand>(&entry.held);
    const Value positions = operand != nullptr ? operands[operand->position] : nullptr;
    const bool is_mask = positions != nullptr && element_bytes(positions->dtype()) == 1;
    if (positions != nullptr && !is_mask) indices.push_back({operand->position, shape.at(axis), true});
    axis += is_mask ? positions->rank() : 1;
  }
  return indices;
}

}  // namespace

int64_t foreign_element_bytes(std::string_view dtype) {
  if (dtype.starts_with("float8_")) return 1;
  if (dtype == "complex32") return 4;
  if (dtype == "complex64" || dtype == "uint64") return 8;
  return dtype == "complex128" ? 16 : 0;
}

op::CallResult held_result(const std::string& dtype, Shape shape) {
  const int64_t bytes = foreign_element_bytes(dtype);
  if (bytes == 0) return {computed_dtype(dtype), std::move(shape)};
  shape.emplace_back(bytes);
  return {DType::UInt8, std::move(shape), dtype};
}

std::vector<op::CallIndex> index_operands(const op::Call& call, std::span<const Value> operands) {
  std::string_view name = operator_name(call.name);
  if (is_in_place(name)) name.remove_suffix(1);
  const auto* indexing = std::ranges::find(indexings, name, &Indexing::name);
  if (indexing == indexings.end()) return {};

  const auto& data = argument<op::CallOperand>(call, indexing->data);
  Shape shape = operands[data.position]->shape();
  if (!data.read_as.empty()) shape.pop_back();
  if (indexing->along == Along::EachAxis)
    return along_each_axis(argument<std::vector<op::CallArgument>>(call, indexing->index), shape, operands);

  Size extent = element_count(shape);
  if (indexing->along == Along::Classes) {
    extent = call.results.at(0).shape.back();
  } else if (indexing->along != Along::AllElements && !shape.empty()) {
    const int64_t axis = indexing->along == Along::Dim ? argument<Size>(call, "dim").constant() : 0;
    extent = shape[normalize_axis(axis, static_cast<int>(shape.size()))];
  }
  return {{argument<op::CallOperand>(call, indexing->index).position, extent, indexing->from_end,
           indexing->along == Along::Rows}};
}

}  // namespace roost::aten
