#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "formats/file.h"
#include "roost/operators.h"

/// An ONNX file as plain data. Tensors stay where they are in its bytes until they are read.
namespace roost::onnx {

struct StoredTensor {
  std::string name;
  DType dtype = DType::Float32;
  Extents shape;
  /// Its TensorProto or, if it is sparse, its SparseTensorProto.
  std::string_view message;
  bool is_sparse = false;
  bool is_external = false;
  /// Of an initializer: its name, made unique among those of all the model's graphs.
  std::string key = {};
};

/// A fixed size, or the name of one that varies, which may be empty.
using Dimension = std::variant<int64_t, std::string>;

struct ValueType {
  /// Absent if the file does not say, or if `unsupported` does.
  std::optional<DType> dtype;
  Container container = Container::Tensor;
  std::optional<std::vector<Dimension>> shape;
  /// What it is, if it is something that Roost lacks, such as "a map".
  std::string unsupported;
};

struct ValueRecord {
  std::string name;
  ValueType type;
};

struct GraphRecord;

struct Attribute {
  /// In a function: stands for the caller's attribute of this name.
  struct Reference {
    std::string name;
  };
  std::string name;
  /// std::monostate is an empty list, or a kind that no operator takes.
  std::variant<std::monostate, int64_t, double, std::string, std::vector<int64_t>, std::vector<double>,
               std::vector<std::string>, StoredTensor, ValueType, std::shared_ptr<GraphRecord>, Reference>
      held;
};

struct NodeRecord {
  std::string name;
  /// Empty for the default one.
  std::string domain;
  std::string op_type;
  std::string overload;
  /// An empty name stands for one that is left out.
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  std::vector<Attribute> attributes;

  /// Such as "Gather" or "com.microsoft.Gelu".
  std::string qualified_type() const { return domain.empty() ? op_type : domain + "." + op_type; }
};

struct GraphRecord {
  std::vector<NodeRecord> nodes;
  /// With the Constant nodes that are large or external, which some exporters keep weights in.
  std::vector<StoredTensor> initializers;
  std::vector<ValueRecord> inputs;
  std::vector<ValueRecord> outputs;
  /// The names that it, or a graph inside it, takes from the graphs around it.
  std::vector<std::string> captures;
};

/// By domain.
using Opsets = std::map<std::string, int64_t, std::less<>>;

struct FunctionRecord {
  GraphRecord body;
  std::vector<Attribute> defaults;
  Opsets opsets;
};

/// A mapping costs no memory, but the process dies if it reads one after the file has been truncated.
enum class Access : uint8_t { Map, Copy };

struct Model {
  std::string_view bytes;
  std::shared_ptr<void> owner;
  /// Null for a model that is only bytes.
  std::shared_ptr<const formats::File> file;
  /// For its external files too.
  Access access = Access::Map;
  /// What errors call it.
  std::string label;
  /// Where external data may lie. Paths start from the first. There are none for a model that is only bytes.
  std::vector<std::filesystem::path> folders;

  GraphRecord graph;
  Opsets opsets;
  /// By `function_key`.
  std::map<std::string, FunctionRecord, std::less<>> functions;
  /// Those of every graph, by key.
  std::map<std::string, const StoredTensor*, std::less<>> initializers;
  /// producer_name, graph_name, domain, description, graph_description and version, then the model's own.
  std::map<std::string, std::string> facts;
  std::map<std::string, std::string> metadata;
};

inline std::string function_key(const NodeRecord& node) {
  return node.qualified_type() + ":" + node.overload;
}

/// These throw FormatError. A mapping lasts for as long as the model, or a tensor read from it, lives.
std::shared_ptr<const Model> open_model(const std::filesystem::path& path, Access access = Access::Map);
std::shared_ptr<Model> parse_model(std::string_view bytes, std::shared_ptr<void> owner,
                                   std::vector<std::filesystem::path> folders, std::string label);

/// The whole file as UInt8.
Tensor contents_of(const formats::File& file, Access access);

/// The same model with no data in its initializers, but for strings.
std::string without_weights(const Model& model);

/// The graphs in a node's attributes.
std::vector<GraphRecord*> bodies_of(const NodeRecord& node);

/// Throws UnsupportedError for a number that Roost does not know.
DType dtype_from_number(int64_t number);
int64_t number_of(DType dtype);

}  // namespace roost::onnx
