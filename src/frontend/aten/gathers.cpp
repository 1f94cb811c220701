#include <algorithm>

#include "core/fail.h"
#include "frontend/aten/subscripts.h"
#include "frontend/aten/table.h"
#include "frontend/indexing.h"

namespace roost::aten {
namespace {

using namespace frontend;  // NOLINT(google-build-using-namespace)

Value embedding(Call& call) {
  call.ignore({"padding_idx", "scale_grad_by_freq", "sparse"});
  if (const std::optional<Size> last = last_position(call.tensor("indices"))) {
    Truth fits = less(*last, call.tensor("weight")->size(0));
    fits.text += ", the number of rows in an embedding table";
    call.require(fits);
  }
  return call.builder.gather(call.tensor("weight"), {call.tensor("indices")});
}

Value gather(Call& call) {
  call.ignore({"sparse_grad"});
  const Value x = at_least_vector(call.builder, call.self());
  const Value picked = take_along(call.builder, x, call.axis("dim", x->rank()),
                                  at_least_vector(call.builder, call.tensor("index")));
  return call.builder.reshape(picked, call.tensor("index")->shape());
}

Value index_select(Call& call) {
  const Value x = at_least_vector(call.builder, call.self());
  const Value picked =
      take(call.builder, x, call.axis("dim", x->rank()), at_least_vector(call.builder, call.tensor("index")));
  return call.self()->rank() == 0 ? call.builder.reshape(picked, {}) : picked;
}

Value take_flat(Call& call) {
  const Value flat = merge_axes(call.builder, call.self(), 0, call.self()->rank());
  return call.builder.gather(flat, {from_front(call.builder, call.tensor("index"), flat->size(0))});
}

Value index(Call& call) { return Subscripts(call.builder, call.self(), call.list("indices")).read(); }

Value diagonal(Call& call) {
  GraphBuilder& builder = call.builder;
  const int64_t offset = call.integer("offset", 0);
  const int rows = call.axis("dim1", call.self()->rank(), 0);
  const int columns = call.axis("dim2", call.self()->rank(), 1);
  const Value x =
      move_axis(builder, move_axis(builder, call.self(), rows, 0), columns + (columns < rows ? 1 : 0), 1);
  const Size first_row = std::max<int64_t>(-offset, 0);
  const Size first_column = std::max<int64_t>(offset, 0);
  const Size length = max(0, min(x->size(0) - first_row, x->size(1) - first_column));
  const Value picked = builder.gather(
      x, {progression(builder, length, first_row), progression(builder, length, first_column)});
  return move_axis(builder, picked, 0, -1);
}

Value unfold(Call& call) {
  const Value x = call.self();
  const int axis = call.axis("dimension", x->rank());
  const Size width = call.size("size");
  const Size step = call.size("step");
  call.require(at_most(width, x->size(axis)));
  const Value windows =
      call.builder.add(op::Iota{{floor_div(x->size(axis) - width, step) + 1, width}, 0, {step, 1}});
  return move_axis(call.builder, take(call.builder, x, axis, windows), axis + 1, -1);
}

/// The front end vouches for an operand that fills its memory in row-major order.
Value as_strided(Call& call) {
  if (!call.flag("is_dense")) fail<UnsupportedError>("it depends on how a tensor lies in memory");
  const Value positions =
      call.builder.add(op::Iota{call.sizes("size"), call.size("storage_offset", 0), call.sizes("stride")});
  return call.builder.gather(merge_axes(call.builder, call.self(), 0, call.self()->rank()), {positions});
}

Value one_hot(Call& call) {
  Size count = call.size("num_classes", -1);
  if (count == -1) {
    const Term largest(
        call.builder, call.builder.reduce(
                          ReduceOp::Max, merge_axes(call.builder, call.self(), 0, call.self()->rank()), {0}));
    count = call.builder.measure(largest + 1.0, {1, 2, GraphBuilder::largest_size})[0];
  }
  const Term classes(call.builder, progression(call.builder, count));
  // Looking a class up makes one outside the range a fault, as it is in PyTorch.
  const Value checked = call.builder.gather(classes, {call.self()});
  return (classes.with(unsqueeze(call.builder, checked, -1)) == classes).to(DType::Int64);
}

constexpr Lowering table[] = {
    {"aten._unsafe_index", index},
    {"aten.as_strided", as_strided},
    {"aten.diagonal", diagonal},
    {"aten.embedding", embedding},
    {"aten.gather", gather},
    {"aten.index", index},
    {"aten.index_select", index_select},
    {"aten.one_hot", one_hot},
    {"aten.take", take_flat},
    {"aten.unfold", unfold},
};

}  // namespace

std::span<const Lowering> gather_lowerings() { return table; }

}  // namespace roost::aten
