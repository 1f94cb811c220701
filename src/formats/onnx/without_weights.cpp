#include <protozero/pbf_writer.hpp>

#include "formats/onnx/wire.h"

namespace roost::onnx {
namespace {

enum class Message : uint8_t { Model, Function, Graph, Node, Attribute };

/// The kind of message in a field that may lead to an initializer.
std::optional<Message> inside(Message message, uint32_t key) {
  switch (message) {
    case Message::Model:
      if (key == delimited(25)) return Message::Function;
      return key == delimited(7) ? std::optional(Message::Graph) : std::nullopt;
    case Message::Function: return key == delimited(7) ? std::optional(Message::Node) : std::nullopt;
    case Message::Graph: return key == delimited(1) ? std::optional(Message::Node) : std::nullopt;
    case Message::Node: return key == delimited(5) ? std::optional(Message::Attribute) : std::nullopt;
    default: return key == delimited(6) ? std::optional(Message::Graph) : std::nullopt;
  }
}

/// External, but with no location.
std::string header_of(const StoredTensor& stored) {
  std::string message;
  protozero::pbf_writer writer(message);
  for (const int64_t extent : stored.shape) writer.add_int64(1, extent);
  writer.add_int64(2, number_of(stored.dtype));
  writer.add_string(8, stored.name);
  writer.add_int64(14, 1);
  return message;
}

std::string strip(std::string_view bytes, Message message,
                  const std::map<const char*, const StoredTensor*>& emptied) {
  // A dense tensor is field 5 of a graph and of an attribute alike.
  constexpr uint32_t tensor_field = 5;
  std::string stripped;
  for (Reader field = fields_of(bytes); field;) {
    const char* start = field.data().data();
    field.next();
    const uint32_t number = field.tag();
    const std::optional<Message> nested = inside(message, field.tag_and_type());
    std::string_view content;
    if (field.wire_type() == protozero::pbf_wire_type::length_delimited) {
      content = bytes_of(field);
    } else {
      field.skip();
    }
    if (const auto found = emptied.find(content.data()); found != emptied.end()) {
      protozero::pbf_writer(stripped).add_message(tensor_field, header_of(*found->second));
    } else if (nested) {
      protozero::pbf_writer(stripped).add_message(number, strip(content, *nested, emptied));
    } else {
      stripped.append(start, field.data().data());
    }
  }
  return stripped;
}

}  // namespace

std::string without_weights(const Model& model) {
  std::map<const char*, const StoredTensor*> emptied;
  for (const auto& [key, stored] : model.initializers) {
    if (stored->dtype != DType::String) emptied.emplace(stored->message.data(), stored);
  }
  return strip(model.bytes, Message::Model, emptied);
}

}  // namespace roost::onnx
