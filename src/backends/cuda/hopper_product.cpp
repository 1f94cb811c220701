#include "backends/cuda/hopper_product.h"

#include <fmt/core.h>

#include <limits>

#include "backends/codegen/index_code.h"
#include "backends/codegen/library_product.h"
#include "backends/cuda/convolution.h"
#include "backends/cuda/epilogue.h"
#include "backends/cuda/hopper_tiling.h"

namespace roost::cuda {
namespace {

/// wgmma names each of its accumulators, so the instruction is written out for each width.
std::string multiply_code(DType dtype, int columns) {
  const int count = columns / 2;
  std::string registers;
  std::string operands;
  for (int i = 0; i < count; ++i) {
    registers += fmt::format("{}%{}", i > 0 ? "," : "", i);
    operands += fmt::format("{}\"+f\"(d[{}])", i > 0 ? "," : "", i);
  }
  const bool is_tf32 = dtype == DType::Float32;
  return fmt::format(
      "DEVICE void multiply(float (&d)[{0}], uint64 left, uint64 right) {{\n"
      "  asm volatile(\"wgmma.mma_async.sync.aligned.m64n{1}k{2}.f32.{3}.{3} {{{4}}}, %{0}, %{5}, 1, 1, "
      "1{6};\"\n"
      "               : {7} : \"l\"(left), \"l\"(right));\n}}\n",
      count, columns, is_tf32 ? 8 : 16, is_tf32 ? "tf32" : (dtype == DType::Float16 ? "f16" : "bf16"),
      registers, count + 1, is_tf32 ? "" : ", 0, 0", operands);
}

/// As many chunks as the registers that the sums leave free can hold the loads of.
int64_t chunks_ahead(const HopperTiling& tiling, int64_t load_bytes) {
  const int64_t sums = tiling.group_slabs * tiling.tile_columns / (tiling.compensated ? 1 : 2);
  const int64_t chunks = tiling.group_slabs * tiling.tile_columns / tiling.chunk_columns() / tiling.splits;
  const int64_t chunk_registers = 4 + tiling.chunk_columns() / 2 * load_bytes / 4;
  return std::clamp<int64_t>((160 - sums) / chunk_registers, 1, chunks);
}

std::string tiling_code(const HopperTiling& tiling, const HopperProblem& problem, DType dtype,
                        int64_t load_bytes) {
  constexpr int64_t band_bytes = 8 << 20;
  const int64_t band =
      std::clamp<int64_t>(band_bytes / (problem.depth_blocks * 128 * tiling.tile_rows()), 4, 64);

  return fmt::format(
      "constexpr int columns = {}, depth_blocks = {}, block_depth = {}, tile_columns = {}, group_slabs = {}, "
      "groups = {};\n"
      "constexpr int splits = {},  band = {}, stages = {}, chunk_columns = {}, threads = {};\n"
      "constexpr bool alternates = {}, persistent = {}, compensated = {};\n"
      "constexpr int  chunks_ahead = {};\n"
      "#define CLUSTER {}\n",
      problem.columns, problem.depth_blocks, 128 / element_bytes(dtype), tiling.tile_columns,
      tiling.group_slabs, tiling.groups, tiling.splits, band, tiling.stages, tiling.chunk_columns(),
      tiling.threads(), tiling.alternates, tiling.persistent, tiling.compensated,
      chunks_ahead(tiling, load_bytes),
      tiling.splits > 1 ? fmt::format("__cluster_dims__({})", tiling.splits) : "");
}

Size block_count(const HopperTiling& tiling, const Shape& extents, int processors) {
  const Size tiles = ceil_div(extents[0], tiling.tile_rows()) * ceil_div(extents[1], tiling.tile_columns);
  return tiling.persistent ? min(tiles, processors) : tiles * tiling.splits;
}

/// The right operand as [N, K].
View columns_of(const ProductKernel& product) {
  const View& b = product.b;
  const size_t column = product.attributes.panels ? 0 : 1;
  View view{b.argument,
            b.offset,
            {b.shape[column], b.shape[1 - column]},
            {b.strides[column], b.strides[1 - column]}};
  if (view.shape[0] == 1) view.strides[0] = view.shape[1];
  return view;
}

bool can_be_mapped(const View& matrix, const CandidateBuilder& builder) {
  return builder.has_aligned_rows(matrix) && provably_le(matrix.shape[1], matrix.strides[0]);
}

/// May add a launch that copies the operand.
MatrixMap map_left(const ProductKernel& product, CandidateBuilder& builder) {
  View left = product.a;
  const Size& rows = product.extents[0];
  const int64_t depth = left.shape.back().constant();
  if (product.convolution) {
    return {.address = builder.address(left),
            .dtype = builder.dtype(left),
            .rows = rows,
            .columns = depth,
            .row_stride = depth,
            .windows = image_windows(*product.convolution, left.shape)
                           .value()};  // NOLINT(bugprone-unchecked-optional-access)
  }
  if (rows.upper_bound() <= 1) left.strides[0] = depth;
  if (!can_be_mapped(left, builder)) left = builder.add_dense_copy(left);
  return {builder.address(left), builder.dtype(left), rows, depth, left.strides[0]};
}

}  // namespace

bool suits_hopper_product(const ProductKernel& product, const CandidateBuilder& builder) {
  const DType dtype = builder.dtype(product.a);
  if (builder.context().architecture != 90 || !builder.context().switches.hopper_kernels ||
      dtype == DType::Float64 || product.extents.size() != 2) {
    return false;
  }
  const View right = columns_of(product);
  return product.extents[0].evaluate(builder.context().optimal()) <= most_counted_rows &&
         is_static(right.shape) && right.shape[1] != 0 && can_be_mapped(right, builder) &&
         codegen::is_multiple(right.shape[1] * element_bytes(dtype), buffer_alignment);
}

std::vector<Candidate> hopper_product_candidates(const ProductKernel& product, CandidateBuilder builder) {
  const BuildContext& context = builder.context();
  const DType dtype = builder.dtype(product.a);
  const Size rows = product.extents[0];
  const int64_t columns = product.extents[1].constant();
  const View right = columns_of(product);
  const int64_t depth = right.shape[1].constant();
  const bool rounds = dtype == DType::Float32 && product.attributes.tf32;
  MatrixMap left = map_left(product, builder);
  left.rounds = rounds;
  // Neither is written during a call, and a segment's first kernel waits for all that came before.
  const BufferRole role = builder.arguments()[right.argument].role;
  const bool fetches_early = role == BufferRole::Weight || role == BufferRole::Input;

  // Each place in a convolution's window begins a new block.
  const int64_t blocks = depth / left.columns * ceil_div(left.columns * element_bytes(dtype), 128).constant();
  const HopperProblem problem{0, columns, blocks, context.processors};
  const auto cost = [problem, rows](const HopperTiling& tiling, std::span<const int64_t> symbols) {
    HopperProblem sized = problem;
    sized.rows = rows.evaluate(symbols);
    return estimate_time(tiling, sized);
  };
  const Formula epilogue =
      codegen::epilogue_with_bias(product, builder.arguments(), {.kind = Term::Kind::Accumulator});
  const std::string common =
      epilogue_code(epilogue, builder.arguments(), product.extents, context.optimal().size()) +
      fmt::format("DEVICE int row_count(const Arguments& a) {{ return {}; }}\n", codegen::index_code(rows)) +
      fmt::format("constexpr bool fetches_early = {};\n", fetches_early) +
      (product.convolution ? "#define CONVOLVES\n" + window_code(*product.convolution, product.a.shape) : "");

  const bool compensated = dtype == DType::Float32 && !rounds;
  std::vector<Candidate> candidates;
  for (const HopperTiling& tiling :
       shortlist(hopper_tilings(problem, compensated), context.product_breadth, context, cost)) {
    CandidateBuilder variant = builder;
    left.box_rows = tiling.tile_rows();
    variant.add_kernel(
        (product.convolution ? "window_" : "") + tiling.name(),
        common + tiling_code(tiling, problem, dtype, epilogue_load_bytes(epilogue, builder.arguments())) +
            multiply_code(dtype, tiling.tile_columns) + "#include \"hopper_product.cuh\"\n",
        block_count(tiling, product.extents, context.processors), tiling.threads(), tiling.shared_bytes(),
        {left,
         {builder.address(right), dtype, columns, depth, right.strides[0], tiling.tile_columns, rounds}});
    variant.count_rows(rows);
    candidates.push_back(std::move(variant).finish());
    candidates.back().cost = std::bind_front(cost, tiling);
  }
  return candidates;
}

}  // namespace roost::cuda
