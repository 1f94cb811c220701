// 3x3 convolutions by Winograd's F(4x4, 3x3): 36 multiplications for 16 results, rather than 144.
// The weights are transformed as they are used. Stored ones would be four times as large, and reading those
// from memory takes longer.
#include <algorithm>
#include <numeric>

#include "backends/cpu/convolution.h"
#include "backends/cpu/epilogue.h"
#include "backends/cpu/windows.h"

namespace roost::cpu {
namespace {

constexpr int64_t side = winograd_results;
constexpr int64_t planes = winograd_inputs * winograd_inputs;
constexpr int64_t least_channels = 32;
constexpr int64_t most_tiles = 54;
constexpr int64_t most_depth = 64;
constexpr int64_t most_columns = 64;

struct CompiledWinograd {
  ProductKernel kernel;
  std::vector<Argument> arguments;
  CompiledEpilogue epilogue;
};

/// A task is a block of tiles and a share of the panels.
class WinogradStep : public Step {
 public:
  WinogradStep(const CompiledWinograd& compiled, std::span<const int64_t> symbols, int threads)
      : compiled_(compiled),
        epilogue_(compiled.epilogue, symbols),
        image_(evaluate(compiled.kernel.a.shape, symbols)),
        windows_(*compiled.kernel.convolution, image_, symbols),
        height_(windows_.axes()[1]),
        width_(windows_.axes()[2]),
        channels_(image_.back()),
        columns_(epilogue_.extents()[1]),
        panels_(divide_up(columns_, product_.panel_width)),
        tiles_down_(divide_up(height_.length, side)),
        tiles_across_(divide_up(width_.length, side)),
        tiles_(image_[0] * tiles_down_ * tiles_across_),
        block_tiles_(even_part(tiles_, most_tiles)),
        blocks_(divide_up(tiles_, block_tiles_)),
        // Each share transforms its tiles again, so there are only as many as keep the threads even.
        shares_(blocks_ >= 4 * threads ? 1
                                       : std::min(panels_, threads / std::gcd<int64_t>(blocks_, threads))),
        block_depth_(std::min(channels_, product_.panel_width > lane_group ? most_depth / 2 : most_depth)) {
    // The extra line keeps the planes from competing for the same cache sets.
    const auto reserve_planes = [&](int64_t elements, int64_t count = planes) {
      const int64_t pitch = round_up(elements, 2 * lane_group) + lane_group;
      return Planes{layout_.reserve(count * pitch * sizeof(float)), pitch};
    };
    // In the order that the products read them, which the processor can then foresee.
    inputs_ = reserve_planes(block_tiles_ * block_depth_, planes * divide_up(channels_, block_depth_));
    weights_ = reserve_planes(block_depth_ * product_.panel_width, winograd_inputs);
    products_ = reserve_planes(block_tiles_ * product_.panel_width);
    sums_at_ = layout_.reserve((side * side * block_tiles_ * most_columns + lane_group) * sizeof(float));
    zeros_at_ = layout_.reserve(channels_ * sizeof(float));
    bias_at_ = layout_.reserve(product_.panel_width * sizeof(float));
    epilogue_.place(layout_, side * block_tiles_);
  }

  Demand demand() const override {
    return {.tasks = blocks_ * shares_,
            .cycles = static_cast<double>(tiles_ * planes * channels_ * columns_) / 12,
            .scratch_bytes = layout_.bytes()};
  }

  void run(void* const* buffers, std::byte* scratch, int64_t first, int64_t last) const override {
    EpilogueRunner epilogue(epilogue_, buffers, scratch);
    const int64_t width = product_.panel_width;
    for (int64_t task = first; task < last; ++task) {
      const int64_t first_tile = task / shares_ * block_tiles_;
      const int64_t tiles = std::min(block_tiles_, tiles_ - first_tile);
      transform_tiles(data_of(compiled_.kernel.a, buffers), scratch, first_tile, tiles);
      const int64_t end = std::min(panels_ * (task % shares_ + 1) / shares_ * width, columns_);
      for (int64_t column = panels_ * (task % shares_) / shares_ * width; column < end;
           column += most_columns) {
        const int64_t columns = std::min(most_columns, end - column);
        for (int64_t done = 0; done < columns; done += width)
          sum_panel(buffers, scratch, tiles, column + done, done);
        finish_tiles(epilogue, part_at<float>(scratch, sums_at_), {first_tile, tiles, column, columns});
      }
    }
  }

 private:
  /// One matrix for each of the places in a transformed tile.
  struct Planes {
    int64_t at = 0;
    int64_t pitch = 0;
    Rows<float> in(std::byte* scratch, int64_t offset = 0) const {
      return {part_at<float>(scratch, at) + offset, pitch};
    }
  };

  const float* data_of(const View& view, void* const* buffers) const {
    return static_cast<const float*>(buffers[compiled_.arguments[view.argument].buffer]);
  }
  /// The planes of the transformed tiles' channels from `k` on.
  Rows<float> inputs_from(std::byte* scratch, int64_t k, int64_t tile = 0) const {
    return inputs_.in(scratch, k / block_depth_ * planes * inputs_.pitch + tile * block_depth_);
  }
  /// The sums are `side` lines, in each of which the tiles lie side by side.
  int64_t line_pitch() const { return side * block_tiles_ * most_columns; }

  void transform_tiles(const float* image, std::byte* scratch, int64_t first_tile, int64_t tiles) const {
    auto* zeros = part_at<float>(scratch, zeros_at_);
    std::fill_n(zeros, channels_, 0.0F);
    for (int64_t tile = first_tile; tile < first_tile + tiles; ++tile) {
      const int64_t batch = tile / tiles_across_ / tiles_down_;
      const int64_t top = tile / tiles_across_ % tiles_down_ * side - height_.before;
      const int64_t left = tile % tiles_across_ * side - width_.before;
      std::array<const float*, planes> pixels;
      for (int64_t place = 0; place < planes; ++place) {
        const int64_t y = top + place / winograd_inputs;
        const int64_t x = left + place % winograd_inputs;
        const bool is_inside = y >= 0 && y < height_.extent && x >= 0 && x < width_.extent;
        pixels[place] =
            is_inside ? image + ((batch * height_.extent + y) * width_.extent + x) * channels_ : zeros;
      }
      for (int64_t k = 0; k < channels_; k += block_depth_)
        routines_.transform_tile(inputs_from(scratch, k, tile - first_tile), pixels.data(), k,
                                 std::min(block_depth_, channels_ - k));
    }
  }

  /// Writes the panel at `column` to the sums' columns from `place` on.
  void sum_panel(void* const* buffers, std::byte* scratch, int64_t tiles, int64_t column,
                 int64_t place) const {
    const ProductKernel& kernel = compiled_.kernel;
    const int64_t width = product_.panel_width;
    const int64_t taps = windows_.places();

    const Rows<float> weights = weights_.in(scratch);
    const Rows<float> products = products_.in(scratch);
    const float* panel = data_of(kernel.b, buffers) + column * taps * channels_;
    for (int64_t k = 0; k < channels_; k += block_depth_) {
      const int64_t depth = std::min(block_depth_, channels_ - k);

      const Rows<float> inputs = inputs_from(scratch, k);
      const float* next =
          k + depth < channels_ ? panel + (k + depth) * width : panel + taps * channels_ * width;
      for (int64_t plane = 0; plane < planes; ++plane) {
        if (plane % winograd_inputs == 0)
          routines_.transform_weights(weights, {panel + k * width, channels_ * width}, depth * width,
                                      plane / winograd_inputs);
        const Rows<float> c{products.data + plane * products.pitch, width};
        product_.multiply({tiles,
                           depth,
                           {inputs.data + plane * inputs.pitch, block_depth_},
                           {weights.data + plane % winograd_inputs * weights.pitch, width},
                           c,
                           {k > 0 ? c.data : nullptr, width},
                           plane % side == 0 ? next + plane / side * channels_ * width : nullptr});
      }
    }
    auto* bias = part_at<float>(scratch, bias_at_);
    std::fill_n(bias, width, 0.0F);
    if (kernel.bias)
      std::copy_n(data_of(*kernel.bias, buffers) + column, std::min(width, columns_ - column), bias);
    for (int64_t tile = 0; tile < tiles; ++tile) {
      float* sums = part_at<float>(scratch, sums_at_) + tile * side * most_columns + place;
      routines_.transform_back(sums, {line_pitch(), most_columns},
                               {products.data + tile * width, products.pitch}, bias, width);
    }
  }

  /// The block's rows are tiles.
  void finish_tiles(EpilogueRunner& epilogue, const float* sums, const Tile& block) const {
    for (int64_t tile = block.first_row, end = tile + block.rows; tile < end;) {
      const int64_t count = std::min(end - tile, tiles_across_ - tile % tiles_across_);
      const int64_t batch = tile / tiles_across_ / tiles_down_;
      const int64_t top = tile / tiles_across_ % tiles_down_ * side;
      const int64_t left = tile % tiles_across_ * side;
      for (int64_t line = 0; line < std::min(side, height_.length - top); ++line) {
        epilogue.run(
            {(batch * height_.length + top + line) * width_.length + left,
             std::min(count * side, width_.length - left), block.first_column, block.columns},
            {sums + line * line_pitch() + (tile - block.first_row) * side * most_columns, most_columns});
      }
      tile += count;
    }
  }

  const CompiledWinograd& compiled_;
  ProductRoutine<float> product_ = product_routine<float>();
  ConvolutionRoutines routines_ = convolution_routines();
  Epilogue epilogue_;
  Extents image_;
  Windows windows_;
  Windows::Axis height_;
  Windows::Axis width_;
  int64_t channels_;
  int64_t columns_;
  int64_t panels_;
  int64_t tiles_down_;
  int64_t tiles_across_;
  int64_t tiles_;
  int64_t block_tiles_;
  int64_t blocks_;
  int64_t shares_;
  int64_t block_depth_;
  ScratchLayout layout_;
  Planes inputs_;
  Planes weights_;
  Planes products_;
  int64_t sums_at_ = 0;
  int64_t zeros_at_ = 0;
  int64_t bias_at_ = 0;
};

}  // namespace

bool suits_winograd(const ProductKernel& kernel, const std::vector<Argument>& arguments) {
  const std::optional<op::Conv>& conv = kernel.convolution;
  const auto is_plain = [](const op::WindowAxis& axis) {
    return axis.size == 3 && axis.stride == 1 && axis.dilation == 1 && axis.length.upper_bound() > side;
  };
  const auto is_float32 = [&](const View& view) { return arguments[view.argument].dtype == DType::Float32; };
  return conv && conv->groups == 1 && conv->window.size() == 2 &&
         std::ranges::all_of(conv->window, is_plain) && is_float32(kernel.a) &&
         is_float32(kernel.bias.value_or(kernel.a)) && mod(kernel.a.shape.back(), lane_group) == 0 &&
         conv->panels->width == product_routine<float>().panel_width &&
         std::min(kernel.a.shape.back().constant(), kernel.extents[1].constant()) >= least_channels;
}

StepMaker compile_winograd(const ProductKernel& kernel, const std::vector<Argument>& arguments) {
  return
      [compiled = CompiledWinograd{kernel, arguments, {kernel, arguments, DType::Float32}}](
          auto symbols, int threads) { return std::make_unique<WinogradStep>(compiled, symbols, threads); };
}

}  // namespace roost::cpu
