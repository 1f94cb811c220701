#include "backends/cuda/attention.h"

#include <fmt/core.h>

#include <cmath>

#include "backends/codegen/index_code.h"

namespace roost::cuda {
namespace {

using codegen::index_code;

/// What every GPU from sm_80 on can give a block.
constexpr int most_shared_bytes = 99 * 1024;

/// The constants of kernels/attention.cuh.
struct Tiling {
  int query_warps;
  int key_warps;
  int warp_slabs;
  int warp_keys;
  int buffers = 2;
  int shared_bytes = 0;

  int threads() const { return 32 * query_warps * key_warps; }
  int block_queries() const { return 16 * warp_slabs * query_warps; }
  int block_keys() const { return warp_keys * key_warps; }
};

std::vector<Tiling> tilings_for(const AttentionKernel& attention, DType dtype) {
  const auto bytes = static_cast<int>(element_bytes(dtype));
  const auto head_bytes = static_cast<int>(ceil_div(attention.q.shape[3] * bytes, 32).constant()) * 32;
  const auto values = static_cast<int>(ceil_div(attention.v.shape[3], 16).constant()) * 16;
  std::vector<Tiling> tilings;
  for (Tiling tiling : {Tiling{1, 4, 1, 32},
                        {1, 8, 1, 16},
                        {2, 4, 1, 32},
                        {2, 2, 1, 64},
                        {4, 2, 1, 64},
                        {4, 1, 1, 64},
                        {8, 1, 1, 64},
                        {4, 1, 2, 64},
                        {4, 1, 2, 32},
                        {4, 1, 1, 32},
                        {1, 2, 1, 16},
                        {2, 1, 1, 16}}) {
    if (attention.k.shape[1].upper_bound() <= tiling.block_keys()) tiling.buffers = 1;
    const int operands = tiling.block_queries() * (head_bytes + 16) +
                         tiling.buffers * tiling.block_keys() * (head_bytes + values * bytes + 32);
    tiling.shared_bytes = std::max(operands, tiling.key_warps * tiling.block_queries() * (values + 8) * 4);
    const int registers =
        tiling.warp_slabs * (head_bytes / 8 + values / 2 + tiling.warp_keys / (attention.mask ? 1 : 2));
    if (tiling.shared_bytes <= most_shared_bytes && registers <= 210) tilings.push_back(tiling);
  }
  return tilings;
}

/// Roughly, in microseconds: the longest block's own latency, or the whole chip's throughput.
double estimate_time(const Tiling& tiling, const Extents& sizes, int processors) {
  const auto [heads, queries, keys] =
      std::array{static_cast<double>(sizes[0]), static_cast<double>(sizes[1]), static_cast<double>(sizes[2])};
  const double blocks = heads * std::ceil(queries / tiling.block_queries());
  const double rounds = std::ceil(keys / tiling.block_keys());
  const double warp_cycles = tiling.warp_keys * (3.0 + 5.0 * tiling.warp_slabs) + 40;
  const double block_cycles = std::max(warp_cycles * tiling.threads() / 128, tiling.block_keys() * 5.0);
  const double merge_cycles = 4.0 * tiling.block_queries() * tiling.key_warps;
  const double latency = rounds * std::max(2 * warp_cycles, 600.0);
  return 1.5 + (latency + std::ceil(blocks / processors) * (rounds * block_cycles + merge_cycles)) / 1750;
}

std::string row_function(std::string_view name, View view) {
  view.strides.back() = 0;
  return fmt::format(
      "DEVICE Element* {}(const Arguments& a, index_t i0, index_t i1, index_t i2) {{ return a.p{} + {}; }}\n",
      name, view.argument, index_code(codegen::view_offset(view)));
}

std::string size_function(std::string_view name, const Size& size) {
  return fmt::format("DEVICE index_t {}(const Arguments& a) {{ return {}; }}\n", name, index_code(size));
}

std::string problem_code(const AttentionKernel& attention, const CandidateBuilder& builder) {
  const auto& [attributes, q, k, v, mask, output] = attention;
  const Shape output_shape{q.shape[0], q.shape[1], q.shape[2], v.shape[3]};
  const Size causal_offset = attributes.causal_offset.value_or(0);
  std::vector<Size> sizes{causal_offset + q.shape[1], codegen::view_offset(q), codegen::view_offset(k),
                          codegen::view_offset(v)};
  if (mask) sizes.push_back(codegen::view_offset(*mask));
  const bool has_bool_mask = mask && builder.dtype(*mask) == DType::Bool;

  std::string code =
      codegen::declare_arguments(builder.arguments(), builder.context().optimal().size(), sizes);
  code += fmt::format(
      "using Element = {};\nconstexpr int head_size = {}, value_size = {};\nconstexpr float scale = {:a};\n"
      "constexpr bool exact = {}, is_causal = {}, has_bool_mask = {}, has_additive_mask = {}, "
      "zero_masked_rows = {}, average_masked_rows = {};\n",
      to_string(builder.dtype(q)), q.shape[3].constant(), v.shape[3].constant(), attributes.scale,
      !attributes.tf32, attributes.causal_offset.has_value(), has_bool_mask, mask && !has_bool_mask,
      attributes.zero_masked_rows, attributes.average_masked_rows);
  code += size_function("query_count", q.shape[1]) + size_function("key_count", k.shape[1]) +
          size_function("head_count", q.shape[2]) +
          size_function("group_heads", floor_div(q.shape[2], k.shape[2])) +
          size_function("causal_offset", causal_offset);
  code += row_function("query_row", q) + row_function("key_row", k) + row_function("value_row", v) +
          row_function("output_row", {output, 0, output_shape, dense_strides(output_shape)});
  return code +
         fmt::format(
             "DEVICE float mask_at(const Arguments& a, index_t i0, index_t i1, index_t i2, index_t i3) {{ "
             "return {}; }}\n",
             mask ? fmt::format("widen(a.p{}[{}])", mask->argument, index_code(codegen::view_offset(*mask)))
                  : "0");
}

}  // namespace

bool suits_attention_kernel(DType dtype, const Size& head_size, const Size& value_size) {
  const auto fits = [&](const Size& size) {
    const Size bytes = size * element_bytes(dtype);
    return size.is_constant() && size != 0 && codegen::is_multiple(bytes, buffer_alignment) &&
           bytes.constant() <= 512;
  };
  return dtype != DType::Float64 && fits(head_size) && fits(value_size);
}

std::vector<Candidate> attention_candidates(const AttentionKernel& attention, CandidateBuilder builder) {
  AttentionKernel aligned = attention;
  for (View* view : {&aligned.q, &aligned.k, &aligned.v}) {
    if (!builder.has_aligned_rows(*view)) *view = builder.add_dense_copy(*view);
  }
  const std::string common = problem_code(aligned, builder);
  const Shape sizes{attention.q.shape[0] * attention.q.shape[2], attention.q.shape[1], attention.k.shape[1]};
  const auto cost = [sizes, processors = builder.context().processors](const Tiling& tiling,
                                                                       std::span<const int64_t> symbols) {
    return estimate_time(tiling, evaluate(sizes, symbols), processors);
  };

  std::vector<Candidate> candidates;
  for (const Tiling& tiling :
       shortlist(tilings_for(attention, builder.dtype(attention.q)), 6, builder.context(), cost)) {
    CandidateBuilder variant = builder;
    variant.add_kernel(fmt::format("attention_{}x{}_warps{}x{}", tiling.block_queries(), tiling.block_keys(),
                                   tiling.query_warps, tiling.key_warps),
                       common + fmt::format("constexpr int query_warps = {}, key_warps = {}, warp_slabs = "
                                            "{}, warp_keys = {}, buffers = {};\n"
                                            "#include \"attention.cuh\"\n",
                                            tiling.query_warps, tiling.key_warps, tiling.warp_slabs,
                                            tiling.warp_keys, tiling.buffers),
                       sizes[0] * ceil_div(sizes[1], tiling.block_queries()), tiling.threads(),
                       tiling.shared_bytes);
    candidates.push_back(std::move(variant).finish());
    candidates.back().cost = std::bind_front(cost, tiling);
  }
  return candidates;
}

}  // namespace roost::cuda
