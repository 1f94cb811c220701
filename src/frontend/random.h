#pragma once

#include <optional>

#include "frontend/term.h"

namespace roost::frontend {

/// The random numbers of one operator. An element depends on the engine's state and on its row-major
/// position alone, so uniform numbers are the same on every device.
class Random {
 public:
  /// `stream` tells a model's operators apart. With a `seed`, the engine's own plays no part.
  Random(GraphBuilder& builder, int64_t stream, std::optional<int64_t> seed = std::nullopt);

  /// Int64 in [0, 2^63).
  Term bits(const Shape& shape) const;
  /// In [0, 1), in the arithmetic type of `dtype`, and such that rounding to `dtype` keeps it there.
  Term uniform(const Shape& shape, DType dtype) const;
  /// These two are in the arithmetic type of `dtype`. The second has rate 1 and is never zero.
  Term normal(const Shape& shape, DType dtype) const;
  Term exponential(const Shape& shape, DType dtype) const;
  /// Bool: true with each probability.
  Term bernoulli(const Term& probability) const;
  /// Int64 [..., count]: positions along the last axis of `weights`, drawn with replacement.
  Value categorical(const Term& weights, const Size& count) const;

 private:
  struct Words {
    Term high;
    Term low;
  };
  Words philox(const Shape& shape) const;
  /// In (0, 1).
  Term open_uniform(const Shape& shape, DType dtype) const;

  GraphBuilder& builder_;
  Value key_ = nullptr;
  Value first_counter_ = nullptr;
};

struct Dropped {
  Value values;
  Value kept;
};
/// Zeroes each element with probability `ratio`, and scales the others up to keep the mean.
Dropped dropout(const Random& random, const Term& x, const Term& ratio);

}  // namespace roost::frontend
