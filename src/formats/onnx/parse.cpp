// ONNX's messages, but for tensors.
#include <algorithm>
#include <set>

#include "core/fail.h"

#include "formats/onnx/wire.h"

namespace roost::onnx {
namespace {

constexpr int deepest_graph = 64;
/// A Constant node with more elements than this holds a weight.
constexpr int64_t largest_plain_constant = 1024;

std::string canonical_domain(std::string domain) { return domain == "ai.onnx" ? "" : std::move(domain); }

std::vector<Dimension> parse_shape(std::string_view message) {
  std::vector<Dimension> shape;
  for (Reader axes = fields_of(message); axes.next(1, protozero::pbf_wire_type::length_delimited);) {
    Dimension& size = shape.emplace_back(std::string());
    for (Reader field = axes.get_message(); field.next();) {
      if (field.tag_and_type() == varint(1)) {
        // Some exporters write -1 for a size that varies.
        if (const int64_t value = field.get_int64(); value >= 0) size = value;
      } else if (field.tag_and_type() == delimited(2)) {
        size = field.get_string();
      } else {
        field.skip();
      }
    }
  }
  return shape;
}

void parse_tensor_type(std::string_view message, ValueType& type) {
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case varint(1):
        if (const int64_t number = field.get_int64(); number != 0) type.dtype = dtype_from_number(number);
        break;
      case delimited(2): type.shape = parse_shape(bytes_of(field)); break;
      default: field.skip();
    }
  }
}

void parse_type(std::string_view message, ValueType& type) {
  const auto parse_element = [&](Reader wrapper, bool may_nest, Container container) {
    type.container = container;
    if (!may_nest) type.unsupported = "a nested sequence or optional";
    if (may_nest && wrapper.next(1, protozero::pbf_wire_type::length_delimited))
      parse_type(bytes_of(wrapper), type);
  };
  for (Reader field = fields_of(message); field.next();) {
    const bool is_outermost = type.container == Container::Tensor;
    switch (field.tag_and_type()) {
      case delimited(1): parse_tensor_type(bytes_of(field), type); break;
      case delimited(4):
        parse_element(field.get_message(), is_outermost || type.container == Container::OptionalTensor,
                      is_outermost ? Container::Sequence : Container::OptionalSequence);
        break;
      case delimited(9): parse_element(field.get_message(), is_outermost, Container::OptionalTensor); break;
      case delimited(5):
      case delimited(8): type.unsupported = field.tag() == 5 ? "a map" : "a sparse tensor"; [[fallthrough]];
      default: field.skip();
    }
  }
}

ValueRecord parse_value(std::string_view message) {
  ValueRecord value;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): value.name = field.get_string(); break;
      case delimited(2): parse_type(bytes_of(field), value.type); break;
      default: field.skip();
    }
  }
  return value;
}

void parse_graph(std::string_view message, GraphRecord& graph, int depth,
                 std::map<std::string, std::string>* facts = nullptr);
void find_captures(GraphRecord& graph);

template <class T>
T& holding(Attribute& attribute) {
  return std::holds_alternative<T>(attribute.held) ? std::get<T>(attribute.held)
                                                   : attribute.held.emplace<T>();
}

/// Writers may leave out a value that is zero or empty.
void fill_in_default(Attribute& attribute, int64_t kind) {
  if (!std::holds_alternative<std::monostate>(attribute.held)) return;
  if (kind == 1) attribute.held = 0.0;
  if (kind == 2) attribute.held = int64_t{0};
  if (kind == 3) attribute.held = std::string();
}

Attribute parse_attribute(std::string_view message, int depth) {
  Attribute attribute;
  std::string reference;
  int64_t kind = 0;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): attribute.name = field.get_string(); break;
      case fixed32(2): attribute.held = double{field.get_float()}; break;
      case varint(3): attribute.held = field.get_int64(); break;
      case delimited(4): attribute.held = field.get_string(); break;
      case delimited(5): attribute.held = parse_tensor(bytes_of(field)); break;
      case delimited(6): {
        const auto body = std::make_shared<GraphRecord>();
        parse_graph(bytes_of(field), *body, depth + 1);
        find_captures(*body);
        attribute.held = body;
        break;
      }
      case fixed32(7): holding<std::vector<double>>(attribute).push_back(field.get_float()); break;
      case delimited(7):
        for (const float value : field.get_packed_float())
          holding<std::vector<double>>(attribute).push_back(value);
        break;
      case varint(8):
      case delimited(8): append_integers(field, holding<std::vector<int64_t>>(attribute)); break;
      case delimited(9): holding<std::vector<std::string>>(attribute).push_back(field.get_string()); break;
      case delimited(14): parse_type(bytes_of(field), holding<ValueType>(attribute)); break;
      case varint(20): kind = field.get_int64(); break;
      case delimited(21): reference = field.get_string(); break;
      case delimited(22): attribute.held = parse_sparse_tensor(bytes_of(field)); break;
      default: field.skip();
    }
  }
  fill_in_default(attribute, kind);
  if (!reference.empty()) attribute.held = Attribute::Reference{reference};
  return attribute;
}

NodeRecord parse_node(std::string_view message, int depth) {
  NodeRecord node;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): node.inputs.push_back(field.get_string()); break;
      case delimited(2): node.outputs.push_back(field.get_string()); break;
      case delimited(3): node.name = field.get_string(); break;
      case delimited(4): node.op_type = field.get_string(); break;
      case delimited(5): node.attributes.push_back(parse_attribute(bytes_of(field), depth)); break;
      case delimited(7): node.domain = canonical_domain(field.get_string()); break;
      case delimited(8): node.overload = field.get_string(); break;
      default: field.skip();
    }
  }
  return node;
}

void add_node(GraphRecord& graph, NodeRecord node) {
  const bool is_constant =
      node.qualified_type() == "Constant" && node.attributes.size() == 1 && node.outputs.size() == 1;
  auto* tensor = is_constant ? std::get_if<StoredTensor>(&node.attributes[0].held) : nullptr;
  if (tensor != nullptr &&
      (tensor->is_external ||
       Tensor::view(nullptr, tensor->dtype, tensor->shape).element_count() > largest_plain_constant)) {
    tensor->name = node.outputs[0];
    graph.initializers.push_back(std::move(*tensor));
  } else {
    graph.nodes.push_back(std::move(node));
  }
}

void parse_graph(std::string_view message, GraphRecord& graph, int depth,
                 std::map<std::string, std::string>* facts) {
  if (depth > deepest_graph) fail<FormatError>("its graphs are nested more than {} deep", deepest_graph);
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): add_node(graph, parse_node(bytes_of(field), depth)); break;
      case delimited(5): graph.initializers.push_back(parse_tensor(bytes_of(field))); break;
      case delimited(11): graph.inputs.push_back(parse_value(bytes_of(field))); break;
      case delimited(12): graph.outputs.push_back(parse_value(bytes_of(field))); break;
      case delimited(15): graph.initializers.push_back(parse_sparse_tensor(bytes_of(field))); break;
      case delimited(2):
      case delimited(10):
        if (facts != nullptr) {
          const char* fact = field.tag() == 2 ? "graph_name" : "graph_description";
          (*facts)[fact] = field.get_string();
          break;
        }
        [[fallthrough]];
      default: field.skip();
    }
  }
}

void find_captures(GraphRecord& graph) {
  std::set<std::string> read;
  for (const ValueRecord& output : graph.outputs) read.insert(output.name);
  for (const NodeRecord& node : graph.nodes) {
    read.insert(node.inputs.begin(), node.inputs.end());
    for (const GraphRecord* body : bodies_of(node)) read.insert(body->captures.begin(), body->captures.end());
  }
  read.erase("");
  for (const ValueRecord& input : graph.inputs) read.erase(input.name);
  for (const StoredTensor& initializer : graph.initializers) read.erase(initializer.name);
  for (const NodeRecord& node : graph.nodes) {
    for (const std::string& output : node.outputs) read.erase(output);
  }
  graph.captures.assign(read.begin(), read.end());
}

void parse_opset(std::string_view message, Opsets& opsets) {
  std::string domain;
  int64_t version = 0;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): domain = canonical_domain(field.get_string()); break;
      case varint(2): version = field.get_int64(); break;
      default: field.skip();
    }
  }
  opsets[domain] = version;
}

void parse_function(std::string_view message, Model& model) {
  NodeRecord identity;
  FunctionRecord function;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): identity.op_type = field.get_string(); break;
      case delimited(4): function.body.inputs.push_back({field.get_string(), {}}); break;
      case delimited(5): function.body.outputs.push_back({field.get_string(), {}}); break;
      case delimited(7): add_node(function.body, parse_node(bytes_of(field), 1)); break;
      case delimited(9): parse_opset(bytes_of(field), function.opsets); break;
      case delimited(10): identity.domain = canonical_domain(field.get_string()); break;
      case delimited(11): function.defaults.push_back(parse_attribute(bytes_of(field), 1)); break;
      case delimited(13): identity.overload = field.get_string(); break;
      default: field.skip();
    }
  }
  model.functions[function_key(identity)] = std::move(function);
}

void parse_fields(Model& model) {
  bool has_graph = false;
  for (Reader field = fields_of(model.bytes); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(2): model.facts["producer_name"] = field.get_string(); break;
      case delimited(4): model.facts["domain"] = field.get_string(); break;
      case varint(5): model.facts["version"] = std::to_string(field.get_int64()); break;
      case delimited(6): model.facts["description"] = field.get_string(); break;
      case delimited(7):
        parse_graph(bytes_of(field), model.graph, 0, &model.facts);
        has_graph = true;
        break;
      case delimited(8): parse_opset(bytes_of(field), model.opsets); break;
      case delimited(14): model.metadata.insert(parse_entry(bytes_of(field))); break;
      case delimited(25): parse_function(bytes_of(field), model); break;
      default: field.skip();
    }
  }
  if (!has_graph) fail<FormatError>("it has no graph");
  if (model.opsets.empty()) fail<FormatError>("it imports no operator set, so it may be cut short");
}

/// The main graph's initializers come first, so they keep their names.
void name_initializers(Model& model) {
  std::vector<GraphRecord*> graphs{&model.graph};
  for (auto& entry : model.functions) graphs.push_back(&entry.second.body);
  for (size_t i = 0; i < graphs.size(); ++i) {
    std::set<std::string_view> names;
    for (StoredTensor& initializer : graphs[i]->initializers) {
      if (!names.insert(initializer.name).second)
        fail<FormatError>("two initializers are named '{}'", initializer.name);
      initializer.key = initializer.name;
      while (!model.initializers.emplace(initializer.key, &initializer).second)
        initializer.key += fmt::format("#{}", i);
    }
    for (const NodeRecord& node : graphs[i]->nodes)
      std::ranges::copy(bodies_of(node), std::back_inserter(graphs));
  }
}

}  // namespace

std::pair<std::string, std::string> parse_entry(std::string_view message) {
  std::pair<std::string, std::string> entry;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): entry.first = field.get_string(); break;
      case delimited(2): entry.second = field.get_string(); break;
      default: field.skip();
    }
  }
  return entry;
}

std::vector<GraphRecord*> bodies_of(const NodeRecord& node) {
  std::vector<GraphRecord*> bodies;
  for (const Attribute& attribute : node.attributes) {
    if (const auto* body = std::get_if<std::shared_ptr<GraphRecord>>(&attribute.held))
      bodies.push_back(body->get());
  }
  return bodies;
}

std::shared_ptr<Model> parse_model(std::string_view bytes, std::shared_ptr<void> owner,
                                   std::vector<std::filesystem::path> folders, std::string label) {
  auto model = std::make_shared<Model>();
  model->bytes = bytes;
  model->owner = std::move(owner);
  model->folders = std::move(folders);
  model->label = std::move(label);
  const auto refuse = [&](std::string_view reason) {
    fail<FormatError>("{} is not a valid ONNX model: {}", model->label, reason);
  };
  try {
    parse_fields(*model);
    name_initializers(*model);
  } catch (const protozero::end_of_buffer_exception&) {
    refuse("it is truncated, or another kind of file");
  } catch (const protozero::exception&) {
    refuse("it is corrupt, or another kind of file");
  } catch (const FormatError& error) {
    refuse(error.what());
  }
  return model;
}

Tensor contents_of(const formats::File& file, Access access) {
  if (access == Access::Copy) {
    Tensor copy = Tensor::empty(DType::UInt8, {file.size()});
    file.read(0, {static_cast<std::byte*>(copy.data()), static_cast<size_t>(file.size())});
    return copy;
  }
  const auto bytes = std::const_pointer_cast<std::byte>(file.map());
  return Tensor::view(bytes.get(), DType::UInt8, {file.size()}, {}, {}, bytes);
}

std::shared_ptr<const Model> open_model(const std::filesystem::path& path, Access access) {
  const auto file = formats::File::open(path);
  const auto bytes = std::make_shared<Tensor>(contents_of(*file, access));
  // A link's own folder counts too: a model cache links a model and its data to blobs that lie together.
  const auto model =
      parse_model({static_cast<const char*>(bytes->data()), static_cast<size_t>(file->size())}, bytes,
                  {std::filesystem::canonical(std::filesystem::absolute(path).parent_path()),
                   std::filesystem::canonical(path).parent_path()},
                  fmt::format("'{}'", path.string()));
  model->file = file;
  model->access = access;
  return model;
}

}  // namespace roost::onnx
