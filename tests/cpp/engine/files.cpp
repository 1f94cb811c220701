#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <random>
#include <set>

#include "core/fail.h"
#include "engine/file/engine_file.h"
#include "engine/saved_graphs.h"
#include "formats/graph/graph_text.h"
#include "ir/rewrite.h"

namespace roost {
namespace {

namespace fs = std::filesystem;
using testing::every_node_of_format_1;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Graph read(const std::string& json, const std::vector<Tensor>& literals = {}) {
  return formats::read_graph(json, [&](size_t position, DType dtype, const Extents& shape) {
    if (position >= literals.size() || literals[position].dtype() != dtype ||
        literals[position].shape() != shape)
      fail<FormatError>("no such literal");
    return literals[position];
  });
}

std::string bytes_of(const Tensor& tensor) {
  std::string bytes = to_string(tensor.dtype()) + to_string(tensor.shape());
  if (tensor.dtype() != DType::String)
    return bytes.append(static_cast<const char*>(tensor.data()), tensor.byte_count());
  for (int64_t i = 0; i < tensor.element_count(); ++i) bytes.append(tensor.text_at(i)).append("|");
  return bytes;
}

/// It compares with the operators' own `==`, so it does not depend on what the writer remembers.
void expect_equal(const Graph& found, const Graph& expected) {
  ASSERT_EQ(to_string(found), to_string(expected));
  for (size_t id = 0; id < found.nodes.size(); ++id) {
    Operator op = found.nodes[id]->op;
    const Node& other = *expected.nodes[id];
    if (auto* control = std::get_if<op::Control>(&op)) {
      ASSERT_EQ(control->bodies.size(), other.as<op::Control>()->bodies.size());
      for (size_t i = 0; i < control->bodies.size(); ++i)
        expect_equal(*std::exchange(control->bodies[i], other.as<op::Control>()->bodies[i]),
                     *other.as<op::Control>()->bodies[i]);
    }
    if (const auto* literal = std::get_if<op::Literal>(&op)) {
      EXPECT_EQ(bytes_of(literal->tensor), bytes_of(other.as<op::Literal>()->tensor));
    } else {
      EXPECT_TRUE(op == other.op) << to_string(other);
    }
  }
  for (size_t i = 0; i < found.symbols.size(); ++i)
    EXPECT_EQ(found.symbols[i]->range.opt, expected.symbols[i]->range.opt);
  for (size_t i = 0; i < found.requirements.size(); ++i) {
    EXPECT_TRUE(found.requirements[i].amount == expected.requirements[i].amount);
    EXPECT_EQ(found.requirements[i].test, expected.requirements[i].test);
  }
  EXPECT_EQ(found.other_names.tied, expected.other_names.tied);
  EXPECT_EQ(found.other_names.unused, expected.other_names.unused);
  for (const auto& [name, tensor] : expected.other_names.fixed)
    EXPECT_EQ(bytes_of(found.other_names.fixed.at(name)), bytes_of(tensor));
}

std::vector<std::string> results_of(const Engine& engine) {
  const std::vector<Scalar> values{0.25, 0.5, 2.0, 1.0, 3.0, 0.75, 0.125, 1.5, 0.5, 2.5, 1.25, 0.375};
  const Tensor x = Tensor::of(DType::Float32, {3, 4}, values);
  const Tensor state = Tensor::of(DType::Float32, {2}, std::span(values).first(2));
  const Scalar count = int64_t{3};
  engine.seed(1);
  std::vector<std::string> results;
  for (const Datum& result :
       engine.call(std::vector<Datum>{x, Tensor::of(DType::Int64, {}, {&count, 1}), std::vector{x}, state})) {
    if (const auto* tensor = std::get_if<Tensor>(&result)) results.push_back(bytes_of(*tensor));
    if (const auto* list = std::get_if<std::vector<Tensor>>(&result))
      results.push_back(std::to_string(list->size()));
  }
  results.push_back(bytes_of(state));
  return results;
}

TEST(SavedGraph, EveryKindOfNodeIsInAKeptFile) {
  const Graph graph = every_node_of_format_1();
  std::set<size_t> kinds;
  std::set<MapOp> maps;
  for (const Value node : all_nodes(graph)) {
    kinds.insert(node->op.index());
    if (node->is<op::Map>()) maps.insert(node->as<op::Map>()->op);
  }
  EXPECT_EQ(kinds.size(), std::variant_size_v<Operator>);
  EXPECT_EQ(maps.size(), static_cast<size_t>(MapOp::Where) + 1);
}

TEST(SavedGraph, ComesBackAsItWas) {
  const Graph graph = every_node_of_format_1();
  const formats::GraphText text = formats::write_graph(graph);
  expect_equal(read(text.json, text.literals), graph);

  GraphBuilder b;
  const Value product =
      b.add(op::MatMul{DType::Float32, false, op::Panels{4, 7}},
            {b.input("a", DType::Float32, {1, 3}), b.input("b", DType::Float32, {2, 3, 4})});
  b.output("y", b.call({.name = "f", .results = {{DType::Bool, {}}}, .requested = true},
                       {b.transfer(product, "cuda:4")})[0]);
  const Graph rest = std::move(b).finish();
  expect_equal(read(formats::write_graph(rest).json), rest);
}

TEST(SavedGraph, RefusesWhatItDoesNotKnow) {
  const auto reading = [](const std::string& node) { return [=] { read(R"({"nodes":[)" + node + "]}"); }; };
  EXPECT_THAT(reading(R"({"kind":"fourier"})"),
              ThrowsMessage<FormatError>(HasSubstr("'fourier' is unknown")));
  EXPECT_THAT(reading(R"({"kind":"seed","words":4})"),
              ThrowsMessage<FormatError>(HasSubstr("'words' is unknown")));
  EXPECT_THAT(reading(R"({"kind":"gather","operands":[0]})"),
              ThrowsMessage<FormatError>(HasSubstr("an earlier node")));
  std::string deep;
  for (int i = 0; i < 20'000; ++i) deep += R"({"list":[)";
  for (int i = 0; i < 20'000; ++i) deep += "]}";
  EXPECT_THAT(reading(R"({"kind":"call","name":"f","arguments":[["x",)" + deep + "]]}"),
              ThrowsMessage<FormatError>(HasSubstr("deep")));
}

TEST(SavedGraph, AChangedNumberGivesAGraphOrAFormatError) {
  const formats::GraphText text = formats::write_graph(every_node_of_format_1());
  const std::vector<std::string> others{
      "0",   "1",  "-1", "3",   "2147483648", "9223372036854775807", "-9223372036854775808",
      "0.5", "[]", "{}", "null"};
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the same cases every time
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    const size_t start =
        text.json.find_first_of("0123456789", random() % text.json.find_last_of("0123456789"));
    std::string changed = text.json;
    changed.replace(start, text.json.find_first_not_of("0123456789", start) - start,
                    others[random() % others.size()]);
    try {
      read(changed, text.literals);
    } catch (const FormatError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 150);
}

TEST(EngineFile, TheKeptFileOfFormat1OpensWhole) {
  const fs::path kept = fs::path(ENGINE_FILES) / "1-every-node.roost";
  const Graph graph = every_node_of_format_1();
  expect_equal(EngineFile(kept).graph(), graph);
  const Engine engine = load(kept);
  EXPECT_EQ(results_of(engine), results_of(compile(graph, testing::weights_of_format_1())));
  EXPECT_THAT(engine.libraries(), ::testing::ElementsAre("saved"));
}

TEST(EngineFile, TakesItsWeightsAtLoadOnceStripped) {
  const fs::path path = fs::temp_directory_path() / fmt::format("roost {}.roost", getpid());
  const TensorMap weights = testing::weights_of_format_1();
  const Engine engine = compile(every_node_of_format_1(), weights);
  engine.save(path, false);
  EXPECT_THAT([&] { results_of(load(path)); }, ThrowsMessage<WeightError>(HasSubstr("layer.weight")));
  load(path, {.weights = {weights.begin(), weights.end()}}).save(path);
  EXPECT_EQ(results_of(load(path)), results_of(engine));
  fs::remove(path);
}

}  // namespace
}  // namespace roost
