#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "core/fail.h"
#include "formats/graph/graph_text.h"
#include "formats/graph/schema.h"
#include "formats/utf8.h"

namespace roost::formats {
namespace {

using Json = nlohmann::json;
using schema::Schema;

class Writer {
 public:
  GraphText write(const Graph& graph) && {
    std::string json = encode_graph(graph, 0).dump();
    return {std::move(json), std::move(literals_)};
  }

 private:
  struct Fields {
    Writer& writer;
    Json object = Json::object();

    template <class T>
    void operator()(const char* name, const T& value) {
      if constexpr (schema::Optional<T>) {
        if (value) object[name] = writer.encode(*value);
      } else if constexpr (schema::Collection<T>) {
        if (!value.empty()) object[name] = writer.encode(value);
      } else {
        object[name] = writer.encode(value);
      }
    }
    template <class T>
    void operator()(const char* name, const T& value, const std::type_identity_t<T>& absent) {
      if (value != absent) (*this)(name, value);
    }
    void bodies(const char* name, const std::vector<std::shared_ptr<const Graph>>& graphs, int inherited) {
      for (const auto& body : graphs) object[name].push_back(writer.encode_graph(*body, inherited));
    }
  };

  /// What could not be read back is not written.
  Json nested(const auto& make) {
    if (++depth_ > schema::deepest_nesting) {
      fail<UnsupportedError>(
          "a saved graph may nest bodies, lists and sizes {} deep, but this one goes deeper",
          schema::deepest_nesting);
    }
    Json made = make();
    --depth_;
    return made;
  }

  Json encode_graph(const Graph& graph, size_t inherited) {
    return nested([&] {
      // The inputs are the Input nodes, in order.
      const auto& [nodes, inputs, outputs, symbols, requirements, other_names] = graph;
      Fields field{*this};
      field("symbols", std::vector(symbols.begin() + std::ptrdiff_t(inherited), symbols.end()));
      field("requirements", requirements);
      field("nodes", nodes);
      field("outputs", outputs);
      Schema<OtherNames>::fields(field, other_names);
      return std::move(field.object);
    });
  }

  Json encode(const FactorPtr& symbol) {
    Fields field{*this};
    field("name", symbol->name);
    Schema<SizeRange>::fields(field, symbol->range);
    return std::move(field.object);
  }

  Json encode(const std::unique_ptr<Node>& node) {
    // The rest of the type is inferred.
    const auto& [id, op, inputs, type, source] = *node;
    Fields field{*this};
    std::visit(
        [&]<class Op>(const Op& held) {
          field.object["kind"] = Schema<Op>::kind;
          Schema<Op>::fields(field, held);
        },
        op);
    field("operands", inputs);
    field("on", type.device, Device::target());
    field("source", source, "");
    return std::move(field.object);
  }

  Json encode(const Output& output) {
    const auto& [name, value, updates] = output;
    Fields field{*this};
    field("name", name);
    field("value", value);
    field("updates", updates);
    return std::move(field.object);
  }

  Json encode(const Size& size) {
    if (size.is_constant()) return size.constant_term();
    return nested([&] {
      Json sum = Json::array({size.constant_term()});
      for (const Monomial& monomial : size.monomials()) {
        Json product = Json::array({monomial.coefficient});
        for (const FactorPtr& factor : monomial.factors) product.push_back(encode(*factor));
        sum.push_back(std::move(product));
      }
      return sum;
    });
  }

  Json encode(const Factor& factor) {
    if (factor.kind == Factor::Kind::Index) fail("a graph has no loop indices");
    return tagged(schema::name_of(factor.kind),
                  factor.kind == Factor::Kind::Symbol
                      ? Json(factor.id)
                      : Json::array({encode(factor.left), encode(factor.right)}));
  }

  Json encode(const Tensor& tensor) {
    Fields field{*this};
    field("dtype", tensor.dtype());
    field("shape", tensor.shape());
    if (tensor.dtype() == DType::String) {
      std::vector<std::string> strings;
      for (int64_t i = 0; i < tensor.element_count(); ++i) strings.emplace_back(tensor.text_at(i));
      field("strings", strings);
    } else {
      field("literal", static_cast<int64_t>(literals_.size()));
      literals_.push_back(tensor.is_contiguous() ? tensor : copy_to(tensor, Device()));
    }
    return std::move(field.object);
  }

  Json encode(const op::CallArgument& argument) {
    return nested([&] {
      return std::visit(
          [this]<class T>(const T& held) {
            return tagged(schema::ArgumentKind<T>::kind, this->encode(held));
          },
          argument.held);
    });
  }

  Json encode(const std::string& text) { return is_utf8(text) ? Json(text) : tagged("hex", to_hex(text)); }
  Json encode(double value) {
    return std::isfinite(value) ? Json(value) : Json(fmt::format("{:016x}", std::bit_cast<uint64_t>(value)));
  }
  Json encode(const Scalar& value) {
    return std::visit([this](auto held) { return this->encode(held); }, value);
  }
  Json encode(std::monostate /*nothing*/) { return nullptr; }
  Json encode(Value value) { return value->id; }
  Json encode(DType dtype) { return to_string(dtype); }
  Json encode(const Device& device) { return to_string(device); }

  template <class T>
  Json encode(const std::vector<T>& values) {
    Json list = Json::array();
    for (const T& value : values) list.push_back(encode(value));
    return list;
  }

  /// As pairs, since JSON's keys cannot be any bytes.
  template <class T>
  Json encode(const std::map<std::string, T, std::less<>>& entries) {
    Json list = Json::array();
    for (const auto& [name, value] : entries) list.push_back(Json::array({encode(name), encode(value)}));
    return list;
  }

  template <class T>
  Json encode(const T& value) {
    if constexpr (std::is_integral_v<T>) {
      return value;
    } else if constexpr (std::is_enum_v<T>) {
      return schema::name_of(value);
    } else {
      Fields field{*this};
      Schema<T>::fields(field, value);
      return std::move(field.object);
    }
  }

  static Json tagged(std::string_view tag, Json value) {
    Json object = Json::object();
    object[std::string(tag)] = std::move(value);
    return object;
  }

  std::vector<Tensor> literals_;
  int depth_ = 0;
};

}  // namespace

GraphText write_graph(const Graph& graph) { return Writer().write(graph); }

}  // namespace roost::formats
