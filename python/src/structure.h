#pragma once

#include <span>
#include <vector>

#include "tensors.h"

namespace roost::python {

/// Puts an engine's outputs into the containers that the model returned them in.
class Structure {
 public:
  /// From a `roost._structure.Structure`.
  explicit Structure(nb::handle description);

  nb::handle description() const { return description_; }
  nb::object build(std::span<const nb::object> outputs) const;

 private:
  enum class Kind : uint8_t { Output, Constant, Tuple, List, Dict, Record, Custom };

  nb::object build_record(std::span<const nb::object> outputs) const;

  nb::object description_;
  Kind kind_;
  nb::object detail_;
  size_t output_index_ = 0;
  std::vector<nb::object> keys_;
  std::vector<Structure> parts_;
};

}  // namespace roost::python
