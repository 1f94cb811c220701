#pragma once

#include <map>
#include <string>
#include <vector>

#include "frontend/aten/program.h"
#include "roost/checkpoint.h"
#include "roost/exported.h"

/// Reads a `.pt2` file as the plain program that the ATen lowerings take.
namespace roost::pt2 {

/// A leaf of a call's arguments or of its result.
struct Leaf {
  /// A reference to one of the engine's inputs or outputs by its label, or the value that export fixed.
  aten::Argument value;
  /// The output is a Python number, which the engine gives as a tensor of rank 0.
  bool is_number = false;
};

struct Model {
  /// Its symbols have the ranges that the file allows, and the file's guards are among its operations.
  aten::Program program;
  /// The state dict. Of tied names the first is the weight's label.
  LazyTensorMap weights;
  std::map<std::string, std::string> labels;
  LazyTensorMap constants;
  /// The constants that are non-persistent buffers.
  std::vector<std::string> passing_buffers;

  /// PyTorch's JSON for the nesting of (args, kwargs) and of the result.
  std::string argument_tree;
  std::string result_tree;
  /// The field names of the named tuples in those, by class.
  std::map<std::string, std::vector<std::string>> tuple_fields;
  std::vector<std::string> positional_names;
  std::vector<Leaf> arguments;
  std::vector<Leaf> results;

  /// Operators that PyTorch has to decompose, run, or rewrite without their writes.
  std::vector<std::string> needing_pytorch;
};

Model read_model(const std::filesystem::path& path);

/// The name of the symbol that a size is, or an empty one if it is a number or an expression.
std::string symbol_in(std::string_view size);

/// The program with the ranges that `inputs` ask for. Throws InputError if the file does not allow them.
aten::Program with_inputs(const Model& model, const ExportedInputs& inputs);

/// Throws UnsupportedError, which names them, if some operators need PyTorch.
Graph lower(const Model& model, const ExportedInputs& inputs);

/// Tells a graph that was made from the model of its tied, unused and fixed tensors.
void add_other_names(Graph& graph, const Model& model);

}  // namespace roost::pt2
