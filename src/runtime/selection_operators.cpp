#include <algorithm>
#include <array>

#include "core/fail.h"
#include "runtime/host_operators.h"

namespace roost {
namespace {

/// The low corner, then the high one.
using Box = std::array<float, 4>;

float area(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }

bool overlaps(const Box& a, const Box& b, float threshold) {
  const Box common{std::max(a[0], b[0]), std::max(a[1], b[1]), std::min(a[2], b[2]), std::min(a[3], b[3])};
  return common[0] < common[2] && common[1] < common[3] &&
         area(common) / (area(a) + area(b) - area(common)) > threshold;
}

/// (boxes [B, N, 4], candidates [B, C, N], most for each class, threshold) -> [kept, 3]: batch, class and
/// box. A candidate is a box's position, or -1. It is kept unless it overlaps one that was kept before it.
std::vector<Datum> suppress_overlaps(const HostCall& call) {
  const Tensor boxes = call.tensor(0);
  const Tensor candidates = call.tensor(1);
  const int64_t most = call.integer(2);
  const auto threshold = scalar_as<float>(call.tensor(3).at(0));
  const Extents& shape = candidates.shape();
  if (shape.size() != 3 || boxes.shape() != Extents{shape[0], shape[2], 4} ||
      boxes.dtype() != DType::Float32 || candidates.dtype() != DType::Int64) {
    fail<FormatError>("expected float32 boxes and int64 candidates that fit, found {} and {}",
                      to_string(boxes.shape()), to_string(shape));
  }
  if (!(threshold >= 0 && threshold <= 1))
    fail<InputError>("iou_threshold: expected 0 to 1, found {}", threshold);

  std::vector<Scalar> chosen;
  for (int64_t row = 0; row < shape[0] * shape[1]; ++row) {
    const Box* image = static_cast<const Box*>(boxes.data()) + row / shape[1] * shape[2];
    std::vector<Box> kept;
    for (const int64_t box :
         std::span(static_cast<const int64_t*>(candidates.data()) + row * shape[2], shape[2])) {
      if (std::ssize(kept) >= most) break;
      const auto hides = [&](const Box& other) { return overlaps(image[box], other, threshold); };
      if (box < 0 || box >= shape[2] || std::ranges::any_of(kept, hides)) continue;
      kept.push_back(image[box]);
      chosen.insert(chosen.end(), {row / shape[1], row % shape[1], box});
    }
  }
  return {Tensor::of(DType::Int64, {std::ssize(chosen) / 3, 3}, chosen)};
}

constexpr HostOperator table[] = {{"suppress_overlaps", suppress_overlaps}};

}  // namespace

std::span<const HostOperator> selection_operators() { return table; }

}  // namespace roost
