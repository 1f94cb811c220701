// Operators on text, and those that look keys up. The host runs them.
#include <algorithm>
#include <array>

#include "core/fail.h"
#include "frontend/indexing.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

Value strings_input(Call& call, int input) {
  const Value x = call.tensor(input);
  if (x->dtype() != DType::String) fail<FormatError>("expected strings, found {}", to_string(x->dtype()));
  return x;
}

Value literal_of(GraphBuilder& builder, const std::vector<std::string>& values) {
  return builder.literal(Tensor::strings({std::ssize(values)}, values));
}
Value literal_of(GraphBuilder& builder, const std::vector<int64_t>& values) {
  return builder.literal(
      Tensor::of(DType::Int64, {std::ssize(values)}, std::vector<Scalar>(values.begin(), values.end())));
}
Value literal_of(GraphBuilder& builder, const std::vector<double>& values) {
  return builder.literal(
      Tensor::of(DType::Float32, {std::ssize(values)}, std::vector<Scalar>(values.begin(), values.end())));
}

Value concat(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value a = strings_input(call, 0);
  const Value b = strings_input(call, 1);
  const Shape shape = builder.broadcast_shape(a->shape(), b->shape());
  return builder.control({"string_concat", {{DType::String, shape}}},
                         {builder.broadcast(a, shape), builder.broadcast(b, shape)})[0];
}

Value full_match(Call& call) {
  const Value x = strings_input(call, 0);
  return call.builder.control(
      {"string_match", {{DType::Bool, x->shape()}}, {{"pattern", {call.text("pattern", "")}}}}, {x})[0];
}

Values split(Call& call) {
  const Value x = strings_input(call, 0);
  Shape parts = x->shape();
  parts.push_back(call.builder.unknown_size());
  return call.builder.control(
      {"string_split",
       {{DType::String, parts}, {DType::Int64, x->shape()}},
       {{"delimiter", {call.text("delimiter", "")}}, {"most_splits", {Size(call.integer("maxsplit", -1))}}}},
      {x});
}

Value normalize(Call& call) {
  const Value x = strings_input(call, 0);
  if (x->rank() != 1 && (x->rank() != 2 || call.fixed(x->size(0)) != 1))
    fail<FormatError>("expected the shape [C] or [1, C], found {}", to_string(x->shape()));
  const std::string action = call.text("case_change_action", "NONE");
  if (action != "NONE" && action != "LOWER" && action != "UPPER")
    fail<FormatError>("expected LOWER, UPPER or NONE, found {}", action);
  // Letters change case by Unicode's own rules, from which only these two languages depart.
  const std::string locale = call.text("locale", "");
  if (locale.starts_with("tr") || locale.starts_with("az"))
    fail<UnsupportedError>("the locale {} is not supported", locale);
  Shape shape = x->shape();
  shape.back() = call.builder.unknown_size();
  return call.builder.control({"string_normalize",
                               {{DType::String, shape}},
                               {{"case", {action}}, {"case_sensitive", {call.flag("is_case_sensitive")}}}},
                              {x, literal_of(call.builder, call.texts("stopwords"))})[0];
}

/// The value at the last of the keys that equals each element, or else `otherwise`.
Value translate(GraphBuilder& builder, Value x, Value keys, Value values, Value otherwise) {
  if (keys->dtype() != x->dtype() || keys->rank() != 1 || keys->shape() != values->shape())
    fail<FormatError>("expected keys of {} and a value for each", to_string(x->dtype()));
  const Value found = builder.control({"find_keys", {{DType::Int64, x->shape()}}}, {x, keys})[0];
  return builder.gather(builder.concat({values, builder.reshape(otherwise, {1})}, 0), {found});
}

/// The attribute `stem` + "_tensor", "_strings", "_floats" or "_int64s".
Value listed(Call& call, const std::string& stem) {
  if (call.has(stem + "_tensor")) return call.builder.literal(call.data(stem + "_tensor"));
  if (call.has(stem + "_strings")) return literal_of(call.builder, call.texts(stem + "_strings"));
  if (call.has(stem + "_floats")) return literal_of(call.builder, call.reals(stem + "_floats"));
  return literal_of(call.builder, call.integers(stem + "_int64s"));
}

Value default_for(Call& call, DType dtype) {
  GraphBuilder& builder = call.builder;
  const Value text = literal_of(builder, std::vector{call.text("default_string", "_Unused")});
  const Scalar real = call.real("default_float", -0.0);
  const Scalar integer = call.integer("default_int64", -1);
  if (call.has("default_tensor")) return builder.literal(call.data("default_tensor"));
  return dtype == DType::String ? text : builder.constant(is_float(dtype) ? real : integer, dtype);
}

Value encode_labels(Call& call) {
  GraphBuilder& builder = call.builder;
  const Value x = call.tensor(0);
  if (!call.has("classes_strings") && !call.has("cats_strings")) {
    const Value values = listed(call, "values");
    return translate(builder, x, listed(call, "keys"), values, default_for(call, values->dtype()));
  }
  // These older forms go either way between strings and integers.
  const Value texts =
      literal_of(builder, call.texts(call.has("cats_strings") ? "cats_strings" : "classes_strings"));
  const Value numbers = call.has("cats_int64s") ? literal_of(builder, call.integers("cats_int64s"))
                                                : builder.iota(texts->shape(), 0);
  return x->dtype() == DType::String
             ? translate(builder, x, texts, numbers, default_for(call, DType::Int64))
             : translate(builder, x, numbers, texts, default_for(call, DType::String));
}

Value vectorize(Call& call) {
  GraphBuilder& builder = call.builder;
  Value x = call.tensor(0);
  if (x->rank() != 1 && x->rank() != 2) fail<FormatError>("expected rank 1 or 2, found {}", x->rank());
  if (x->dtype() != DType::String) x = builder.cast(x, DType::Int64);
  const Value pool = listed(call, "pool");
  if (pool->dtype() != x->dtype()) fail<FormatError>("expected a pool of {}", to_string(x->dtype()));
  const std::vector<int64_t> places = call.integers("ngram_indexes");
  if (places.empty() || std::ranges::min(places) < 0 ||
      std::ranges::max(places) >= GraphBuilder::largest_size)
    fail<FormatError>("expected ngram_indexes that are not negative");
  Shape shape = x->shape();
  shape.back() = std::ranges::max(places) + 1;
  const auto number = [&](std::string_view name) { return op::CallArgument{Size(call.integer(name))}; };
  const Term counts{builder, builder.control({"count_ngrams",
                                              {{DType::Float32, shape}},
                                              {{"shortest", number("min_gram_length")},
                                               {"longest", number("max_gram_length")},
                                               {"most_skips", number("max_skip_count")}}},
                                             {x, pool, literal_of(builder, call.integers("ngram_counts")),
                                              literal_of(builder, places)})[0]};
  const std::string mode = call.text("mode");
  if (mode != "TF" && mode != "IDF" && mode != "TFIDF")
    fail<FormatError>("expected the mode TF, IDF or TFIDF, found {}", mode);
  const std::vector<double> weights = call.reals("weights");
  const Term weighed = mode == "IDF" ? (counts > 0.0).to(DType::Float32) : counts;
  return mode == "TF" || weights.empty() ? weighed : weighed * weighed.with(literal_of(builder, weights));
}

constexpr auto lowerings = std::to_array<Lowering>({
    {"RegexFullMatch", full_match},
    {"StringConcat", concat},
    {"StringNormalizer", normalize},
    {"StringSplit", split},
    {"TfIdfVectorizer", vectorize},
    {"ai.onnx.ml.CategoryMapper", encode_labels},
    {"ai.onnx.ml.LabelEncoder", encode_labels},
});

}  // namespace

std::span<const Lowering> string_lowerings() { return lowerings; }

}  // namespace roost::onnx
