#include <algorithm>
#include <bit>
#include <charconv>
#include <nlohmann/json.hpp>
#include <set>
#include <utility>

#include "core/factor.h"
#include "core/fail.h"
#include "formats/graph/graph_text.h"
#include "formats/graph/schema.h"
#include "formats/utf8.h"
#include "ir/rewrite.h"
#include "ir/verify.h"
#include "roost/graph_builder.h"

namespace roost::formats {
namespace {

using Json = nlohmann::json;
using schema::Schema;

/// More terms than any model's size has. Arithmetic on sizes takes more than linear time.
constexpr size_t longest_polynomial = 1024;

void expect(bool holds, std::string_view expected, const Json& found) {
  if (!holds)
    fail<FormatError>("expected {}, found {}", expected,
                      found.is_primitive() ? found.dump().substr(0, 60) : found.type_name());
}

const Json::array_t& list_in(const Json& json, size_t least = 0, size_t most = SIZE_MAX) {
  expect(json.is_array() && json.size() >= least && json.size() <= most, "a list of another length", json);
  return json.get_ref<const Json::array_t&>();
}

const Json::object_t::value_type& only_entry(const Json& json) {
  expect(json.is_object() && json.size() == 1, "an object with one key", json);
  return *json.get_ref<const Json::object_t&>().begin();
}

template <class Enum>
Enum enumerator_named(const std::string& name) {
  for (uint8_t number = 0; !schema::name_of(Enum{number}).empty(); ++number) {
    if (schema::name_of(Enum{number}) == name) return Enum{number};
  }
  fail<FormatError>("the name '{}' is unknown", name);
}

/// Makes `variant` the alternative that Kinds gives that name.
template <template <class> class Kinds, class... Alternatives>
void choose(std::variant<Alternatives...>& variant, const std::string& kind) {
  if (!((Kinds<Alternatives>::kind == kind && (variant.template emplace<Alternatives>(), true)) || ...))
    fail<FormatError>("the kind '{}' is unknown", kind);
}

/// GraphBuilder::branch and ::loop make these hold, but a saved node does not pass through them.
void check_bodies(const op::Control& control, size_t operands) {
  if (control.name != "if" && control.name != "loop") return;
  for (const auto& body : control.bodies) {
    if (body->inputs.size() + 1 != operands ||
        body->outputs.size() != control.results.size() + (control.name == "loop" ? 1 : 0))
      fail<FormatError>("expected a body that fits the operands and results of its '{}'", control.name);
  }
}

void check_names(const Graph& graph) {
  std::set<std::string_view> inputs;
  for (const Value input : graph.inputs) {
    if (!inputs.insert(input->as<op::Input>()->name).second)
      fail<FormatError>("two inputs are named '{}'", input->as<op::Input>()->name);
  }
  std::map<std::string_view, const op::Weight*> weights;
  for (const Value node : all_nodes(graph)) {
    const auto* weight = node->as<op::Weight>();
    if (weight != nullptr && *weights.emplace(weight->name, weight).first->second != *weight)
      fail<FormatError>("the weight '{}' has two types", weight->name);
  }
}

/// Reads one graph or body.
class Reader {
 public:
  Reader(const LiteralReader& read_literal, int depth) : read_literal_(read_literal), depth_(depth) {}

  Graph read(const Json& json, std::span<const FactorPtr> inherited) && {
    descend();
    Fields field(*this, json);
    for (const FactorPtr& symbol : inherited) add_symbol(symbol->name, symbol->range);
    for (const Json& symbol : field.list("symbols")) read_symbol(symbol);
    for (const Json& requirement : field.list("requirements"))
      builder_.require(decoded<Requirement>(requirement));
    for (const Json& node : field.list("nodes")) {
      try {
        read_node(node);
      } catch (const Error& error) {
        fail<FormatError>("node {}: {}", values_.size(), error.what());
      }
    }
    for (const Json& output : field.list("outputs")) read_output(output);
    Graph graph = std::move(builder_).finish();
    Schema<OtherNames>::fields(field, graph.other_names);
    field.finish();
    verify(graph);
    return graph;
  }

 private:
  class Fields {
   public:
    Fields(Reader& reader, const Json& object) : reader_(reader), object_(object) {
      expect(object.is_object(), "an object", object);
    }

    template <class T>
    void operator()(const char* name, T& value) {
      if (const Json* found = find(name)) {
        if constexpr (schema::Optional<T>) {
          reader_.decode(*found, value.emplace());
        } else {
          reader_.decode(*found, value);
        }
      } else if (!schema::Optional<T> && !schema::Collection<T>) {
        fail<FormatError>("the field '{}' is missing", name);
      }
    }
    template <class T>
    void operator()(const char* name, T& value, const std::type_identity_t<T>& absent) {
      value = absent;
      if (const Json* found = find(name)) reader_.decode(*found, value);
    }
    template <class T>
    T get(const char* name) {
      T value{};
      (*this)(name, value);
      return value;
    }
    std::span<const Json> list(const char* name) {
      const Json* found = find(name);
      return found != nullptr ? std::span<const Json>(list_in(*found)) : std::span<const Json>();
    }
    void bodies(const char* name, std::vector<std::shared_ptr<const Graph>>& graphs, int inherited) {
      const std::span<const FactorPtr> symbols = reader_.symbols_;
      expect(inherited >= 0 && inherited <= std::ssize(symbols), "a number of symbols", inherited);
      for (const Json& body : list(name)) {
        graphs.push_back(std::make_shared<Graph>(
            Reader(reader_.read_literal_, reader_.depth_).read(body, symbols.first(inherited))));
      }
    }
    /// To pass over a field would be to compute something else than was saved.
    void finish() const {
      if (taken_.size() == object_.size()) return;
      for (const auto& entry : object_.get_ref<const Json::object_t&>()) {
        if (std::ranges::count(taken_, entry.first) == 0)
          fail<FormatError>("the field '{}' is unknown", entry.first);
      }
    }

   private:
    const Json* find(std::string_view name) {
      const auto found = object_.find(name);
      if (found == object_.end()) return nullptr;
      taken_.push_back(name);
      return &*found;
    }

    Reader& reader_;
    const Json& object_;
    std::vector<std::string_view> taken_;
  };

  void descend() {
    if (++depth_ > schema::deepest_nesting)
      fail<FormatError>("it nests more than {} deep", schema::deepest_nesting);
  }

  void add_symbol(const std::string& name, SizeRange range) {
    const Size size = builder_.symbol(name, range);
    if (size.is_constant()) fail<FormatError>("expected the symbol '{}' to vary", name);
    symbols_.push_back(size.monomials()[0].factors[0]);
  }

  void read_symbol(const Json& json) {
    Fields field(*this, json);
    SizeRange range;
    Schema<SizeRange>::fields(field, range);
    add_symbol(field.get<std::string>("name"), range);
    field.finish();
  }

  void read_node(const Json& json) {
    Fields field(*this, json);
    Operator op;
    choose<Schema>(op, field.get<std::string>("kind"));
    std::visit([&]<class Op>(Op& held) { Schema<Op>::fields(field, held); }, op);
    auto operands = field.get<std::vector<Value>>("operands");
    Device device;
    std::string source;
    field("on", device, Device::target());
    field("source", source, "");
    field.finish();
    if (const auto* control = std::get_if<op::Control>(&op)) check_bodies(*control, operands.size());
    builder_.set_device(std::move(device));
    builder_.set_source(std::move(source));
    values_.push_back(builder_.add(std::move(op), std::move(operands)));
  }

  void read_output(const Json& json) {
    Fields field(*this, json);
    builder_.output(field.get<std::string>("name"), field.get<Value>("value"),
                    field.get<std::optional<std::string>>("updates"));
    field.finish();
  }

  template <class T>
  T decoded(const Json& json) {
    T value{};
    decode(json, value);
    return value;
  }

  size_t position_among(const Json& json, size_t count, std::string_view what) {
    expect(json.is_number_unsigned() && json.get<uint64_t>() < count, what, json);
    return json.get<uint64_t>();
  }

  void decode(const Json& json, Size& size) {
    if (!json.is_array()) {
      size = decoded<int64_t>(json);
      return;
    }
    descend();
    const std::span<const Json> terms = list_in(json, 1, longest_polynomial);
    size = decoded<int64_t>(terms[0]);
    for (const Json& term : terms.subspan(1)) {
      const std::span<const Json> factors = list_in(term, 1, longest_polynomial);
      Size product = decoded<int64_t>(factors[0]);
      for (const Json& factor : factors.subspan(1)) product = product * decode_factor(factor);
      size = add_polynomials(size, product);
    }
    --depth_;
  }

  Size decode_factor(const Json& json) {
    const auto& [name, held] = only_entry(json);
    const auto kind = enumerator_named<Factor::Kind>(name);
    if (kind == Factor::Kind::Symbol)
      return to_size(symbols_[position_among(held, symbols_.size(), "a symbol")]);
    expect(kind != Factor::Kind::Index, "a size", name);
    const Json::array_t& operands = list_in(held, 2, 2);
    return make_factor(kind, decoded<Size>(operands[0]), decoded<Size>(operands[1]));
  }

  void decode(const Json& json, Tensor& tensor) {
    Fields field(*this, json);
    const auto dtype = field.get<DType>("dtype");
    const auto shape = field.get<Extents>("shape");
    tensor = dtype == DType::String ? Tensor::strings(shape, field.get<std::vector<std::string>>("strings"))
                                    : read_literal_(field.get<size_t>("literal"), dtype, shape);
    field.finish();
  }

  void decode(const Json& json, op::CallArgument& argument) {
    descend();
    const auto& entry = only_entry(json);
    choose<schema::ArgumentKind>(argument.held, entry.first);
    std::visit([&](auto& held) { this->decode(entry.second, held); }, argument.held);
    --depth_;
  }

  void decode(const Json& json, std::string& text) {
    if (json.is_string()) {
      text = json.get_ref<const std::string&>();
      return;
    }
    const auto& [tag, digits] = only_entry(json);
    expect(tag == "hex" && digits.is_string(), "text", json);
    text = from_hex(digits.get_ref<const std::string&>());
  }

  void decode(const Json& json, double& value) {
    if (json.is_number()) {
      value = json.get<double>();
      return;
    }
    const auto digits = decoded<std::string>(json);
    uint64_t bits = 0;
    const char* end = digits.data() + digits.size();
    expect(digits.size() == 16 && std::from_chars(digits.data(), end, bits, 16).ptr == end, "a number", json);
    value = std::bit_cast<double>(bits);
  }

  void decode(const Json& json, Scalar& value) {
    if (json.is_boolean()) {
      value = decoded<bool>(json);
    } else {
      value = json.is_number_integer() ? Scalar(decoded<int64_t>(json)) : Scalar(decoded<double>(json));
    }
  }

  void decode(const Json& json, bool& value) {
    expect(json.is_boolean(), "true or false", json);
    value = json.get<bool>();
  }

  void decode(const Json& json, Device& device) {
    const auto name = decoded<std::string>(json);
    device = name == "target" ? Device::target() : Device(name);
  }

  void decode(const Json& json, std::monostate& /*nothing*/) { expect(json.is_null(), "null", json); }
  void decode(const Json& json, Value& value) {
    value = values_[position_among(json, values_.size(), "an earlier node")];
  }
  void decode(const Json& json, DType& dtype) { dtype = parse_dtype(decoded<std::string>(json)); }

  template <class T>
  void decode(const Json& json, std::vector<T>& values) {
    for (const Json& element : list_in(json)) values.push_back(decoded<T>(element));
  }

  template <class T>
  void decode(const Json& json, std::map<std::string, T, std::less<>>& entries) {
    for (const Json& entry : list_in(json)) {
      const Json::array_t& pair = list_in(entry, 2, 2);
      expect(entries.emplace(decoded<std::string>(pair[0]), decoded<T>(pair[1])).second, "each name once",
             pair[0]);
    }
  }

  template <class T>
  void decode(const Json& json, T& value) {
    if constexpr (std::is_integral_v<T>) {
      expect(json.is_number_unsigned() ? std::in_range<T>(json.get<uint64_t>())
                                       : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()),
             "an integer in range", json);
      value = json.get<T>();
    } else if constexpr (std::is_enum_v<T>) {
      value = enumerator_named<T>(decoded<std::string>(json));
    } else {
      Fields field(*this, json);
      Schema<T>::fields(field, value);
      field.finish();
    }
  }

  const LiteralReader& read_literal_;
  int depth_;
  GraphBuilder builder_;
  std::vector<FactorPtr> symbols_;
  /// By position in the text.
  std::vector<Value> values_;
};

}  // namespace

Graph read_graph(std::string_view json, const LiteralReader& read_literal) {
  try {
    Graph graph = Reader(read_literal, 0).read(Json::parse(json), {});
    check_names(graph);
    return graph;
  } catch (const Json::exception& error) {
    throw FormatError(error.what());
  } catch (const Error& error) {
    throw FormatError(error.what());
  }
}

}  // namespace roost::formats
