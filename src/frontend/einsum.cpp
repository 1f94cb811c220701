#include "frontend/einsum.h"

#include <algorithm>
#include <cctype>
#include <string>

#include "core/fail.h"
#include "frontend/indexing.h"

namespace roost::frontend {
namespace {

/// One character for each axis. The axes under an ellipsis take the codes below any letter, 1 for the last.
using Labels = std::string;

struct Labelled {
  Value value;
  Labels labels;

  bool has(char label) const { return labels.find(label) != Labels::npos; }
  int axis(char label) const { return static_cast<int>(labels.find(label)); }
  Shape sizes(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(has(label) ? value->size(axis(label)) : 1);
    return shape;
  }
};

Labels expand_ellipsis(Labels labels, int count) {
  const size_t position = labels.find("...");
  if (position == Labels::npos) return labels;
  Labels hidden;
  for (int code = count; code > 0; --code) hidden += static_cast<char>(code);
  return labels.replace(position, 3, hidden);
}

/// Orders the axes as `labels`, with size 1 for those that `x` lacks.
Value arrange(GraphBuilder& builder, const Labelled& x, const Labels& labels) {
  std::vector<int> order;
  for (const char label : labels) {
    if (x.has(label)) order.push_back(x.axis(label));
  }
  return builder.reshape(builder.transpose(x.value, order), x.sizes(labels));
}

/// Takes the diagonal of the axes that share a label.
Labelled without_repeats(GraphBuilder& builder, const Labelled& x) {
  Labels distinct;
  for (const char label : x.labels) {
    if (distinct.find(label) == Labels::npos) distinct += label;
  }
  if (distinct == x.labels) return x;
  std::vector<Value> positions;
  for (const char label : x.labels) {
    positions.push_back(builder.iota(x.sizes(distinct), static_cast<int>(distinct.find(label))));
  }
  return {builder.gather(x.value, positions), distinct};
}

Labelled sum_all_but(GraphBuilder& builder, const Labelled& x, const Labels& needed) {
  Labels kept;
  std::vector<int> axes;
  for (const char label : x.labels) {
    if (needed.find(label) == Labels::npos) {
      axes.push_back(x.axis(label));
    } else {
      kept += label;
    }
  }
  return {drop_axes(builder, builder.reduce(ReduceOp::Sum, x.value, axes), axes), kept};
}

Labelled contract(GraphBuilder& builder, Labelled a, Labelled b, const Labels& needed) {
  a = sum_all_but(builder, a, needed + b.labels);
  b = sum_all_but(builder, b, needed + a.labels);
  Labels batch;
  Labels rows;
  Labels inner;
  Labels columns;
  for (const char label : a.labels) {
    (!b.has(label) ? rows : needed.find(label) == Labels::npos ? inner : batch) += label;
  }
  std::ranges::copy_if(b.labels, std::back_inserter(columns), [&](char label) { return !a.has(label); });
  const Labels result = batch + rows + columns;
  if (inner.empty())
    return {builder.map(MapOp::Mul, {arrange(builder, a, result), arrange(builder, b, result)}), result};

  const Shape batch_sizes = builder.broadcast_shape(a.sizes(batch), b.sizes(batch));
  const Shape inner_sizes = builder.broadcast_shape(a.sizes(inner), b.sizes(inner));
  const auto with_batch = [&](const Shape& first, const Shape& second) {
    Shape shape = batch_sizes;
    shape.insert(shape.end(), first.begin(), first.end());
    shape.insert(shape.end(), second.begin(), second.end());
    return shape;
  };
  const auto as_matrices = [&](Value x, const Shape& first, const Shape& second) {
    return builder.reshape(builder.broadcast(x, with_batch(first, second)),
                           with_batch({element_count(first)}, {element_count(second)}));
  };
  const Value product = builder.matmul(
      as_matrices(arrange(builder, a, batch + rows + inner), a.sizes(rows), inner_sizes),
      as_matrices(arrange(builder, b, batch + inner + columns), inner_sizes, b.sizes(columns)));
  return {builder.reshape(product, with_batch(a.sizes(rows), b.sizes(columns))), result};
}

/// The hidden axes, then the letters that occur once, in alphabetical order.
Labels implicit_output(const Labels& inputs) {
  Labels output;
  std::ranges::copy_if(inputs, std::back_inserter(output), [&](char label) {
    return std::isalpha(static_cast<unsigned char>(label)) != 0 && std::ranges::count(inputs, label) == 1;
  });
  std::ranges::sort(output);
  return "..." + output;
}

}  // namespace

Value einsum(GraphBuilder& builder, std::string_view equation, const std::vector<Value>& operands) {
  Labels text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const Labels inputs = text.substr(0, arrow);
  if (std::ranges::count(inputs, ',') + 1 != std::ssize(operands)) {
    fail<FormatError>("the equation '{}' does not describe {} operands", equation, operands.size());
  }

  std::vector<Labelled> terms;
  int hidden_count = 0;
  size_t begin = 0;
  for (const Value operand : operands) {
    const Labels written = inputs.substr(begin, inputs.find(',', begin) - begin);
    begin += written.size() + 1;
    const int hidden = operand->rank() - static_cast<int>(expand_ellipsis(written, 0).size());
    const Labels labels = expand_ellipsis(written, hidden);
    if (std::ssize(labels) != operand->rank()) {
      fail<FormatError>("'{}' in '{}' does not describe an operand of rank {}", written, equation,
                        operand->rank());
    }
    hidden_count = std::max(hidden_count, hidden);
    terms.push_back(without_repeats(builder, {operand, labels}));
  }
  const Labels output =
      expand_ellipsis(arrow == Labels::npos ? implicit_output(inputs) : text.substr(arrow + 2), hidden_count);

  Labelled result = terms[0];
  for (size_t next = 1; next < terms.size(); ++next) {
    Labels needed = output;
    for (size_t later = next + 1; later < terms.size(); ++later) needed += terms[later].labels;
    result = contract(builder, result, terms[next], needed);
  }
  return arrange(builder, sum_all_but(builder, result, output), output);
}

}  // namespace roost::frontend
