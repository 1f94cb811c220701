#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "formats/onnx/model.h"

// What the files that read ONNX's protobuf messages share. Fields are matched by number and wire type
// together, so that one of the wrong type is skipped as protobuf skips it.
namespace roost::onnx {

using Reader = protozero::pbf_reader;

constexpr uint32_t varint(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}
constexpr uint32_t fixed32(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed32);
}
constexpr uint32_t fixed64(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::fixed64);
}
constexpr uint32_t delimited(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

inline Reader fields_of(std::string_view message) { return {message.data(), message.size()}; }

inline std::string_view bytes_of(Reader& field) {
  const protozero::data_view view = field.get_view();
  return {view.data(), view.size()};
}

/// For a repeated field of varints, packed or not.
inline void append_integers(Reader& field, std::vector<int64_t>& values) {
  if (field.wire_type() == protozero::pbf_wire_type::varint) return values.push_back(field.get_int64());
  for (const int64_t value : field.get_packed_int64()) values.push_back(value);
}

/// A StringStringEntryProto.
std::pair<std::string, std::string> parse_entry(std::string_view message);
/// What a TensorProto or a SparseTensorProto says of itself, without its data.
StoredTensor parse_tensor(std::string_view message);
StoredTensor parse_sparse_tensor(std::string_view message);

}  // namespace roost::onnx
