#include <algorithm>
#include <cstring>

#include "backends/cpu/step.h"

namespace roost::cpu {
namespace {

/// Takes one update into its place.
using Apply = void (*)(void* place, const void* update, int64_t bytes);

template <class T, ReduceOp op>
T combine(T x, T y) {
  // Signed overflow is undefined, so integers wrap by way of unsigned arithmetic.
  using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
  if constexpr (op == ReduceOp::Sum) return static_cast<Wrapping>(x) + static_cast<Wrapping>(y);
  if constexpr (op == ReduceOp::Product) return static_cast<Wrapping>(x) * static_cast<Wrapping>(y);
  return (op == ReduceOp::Min ? x < y : x > y) || x != x ? x : y;  // NOLINT(misc-redundant-expression): NaN
}

template <class T, ReduceOp op>
void fold_into(void* place, const void* update, int64_t bytes) {
  T* values = static_cast<T*>(place);
  std::transform(values, values + bytes / sizeof(T), static_cast<const T*>(update), values, combine<T, op>);
}

template <class T>
Apply find_fold(ReduceOp op) {
  switch (op) {
    case ReduceOp::Sum: return fold_into<T, ReduceOp::Sum>;
    case ReduceOp::Product: return fold_into<T, ReduceOp::Product>;
    case ReduceOp::Min: return fold_into<T, ReduceOp::Min>;
    default: return fold_into<T, ReduceOp::Max>;
  }
}

Apply find_apply(std::optional<ReduceOp> fold, DType dtype) {
  if (!fold) return [](void* place, const void* update, int64_t bytes) { std::memcpy(place, update, bytes); };
  if (dtype == DType::Float32) return find_fold<float>(*fold);
  return dtype == DType::Float64 ? find_fold<double>(*fold) : find_fold<int64_t>(*fold);
}

/// A task is a range of places. It goes through all the targets in order, and takes those that are its own.
class ScatterStep : public Step {
 public:
  ScatterStep(const ScatterKernel& kernel, const std::vector<Argument>& arguments,
              std::span<const int64_t> symbols, int threads)
      : apply_(find_apply(kernel.fold, arguments[kernel.output].dtype)),
        places_(kernel.places.evaluate(symbols)),
        count_(kernel.count.evaluate(symbols)),
        row_bytes_(kernel.columns.evaluate(symbols) * element_bytes(arguments[kernel.output].dtype)),
        tasks_(row_bytes_ == 0 ? 0 : std::min<int64_t>(places_, threads)),
        data_(arguments[kernel.data].buffer),
        updates_(arguments[kernel.updates].buffer),
        targets_(arguments[kernel.targets].buffer),
        output_(arguments[kernel.output].buffer) {}

  Demand demand() const override {
    return {
        .tasks = tasks_, .batch = tasks_, .cycles = static_cast<double>((places_ + count_) * row_bytes_) / 8};
  }

  void run(void* const* buffers, std::byte* /*scratch*/, int64_t first, int64_t last) const override {
    const int64_t begin = places_ * first / tasks_;
    const int64_t end = places_ * last / tasks_;
    const auto row = [&](int buffer, int64_t index) {
      return static_cast<std::byte*>(buffers[buffer]) + index * row_bytes_;
    };
    std::memcpy(row(output_, begin), row(data_, begin), (end - begin) * row_bytes_);
    const auto* targets = static_cast<const int64_t*>(buffers[targets_]);
    for (int64_t i = 0; i < count_; ++i) {
      if (targets[i] >= begin && targets[i] < end)
        apply_(row(output_, targets[i]), row(updates_, i), row_bytes_);
    }
  }

 private:
  Apply apply_;
  int64_t places_;
  int64_t count_;
  int64_t row_bytes_;
  int64_t tasks_;
  int data_;
  int updates_;
  int targets_;
  int output_;
};

}  // namespace

StepMaker compile_kernel(const ScatterKernel& kernel, const std::vector<Argument>& arguments) {
  return [=](auto symbols, int threads) {
    return std::make_unique<ScatterStep>(kernel, arguments, symbols, threads);
  };
}

}  // namespace roost::cpu
