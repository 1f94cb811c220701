#include "roost/options.h"

#include "core/fail.h"

namespace roost {

Precision parse_precision(std::string_view name) {
  if (name == "fp32") return Precision::Float32;
  if (name == "tf32") return Precision::TensorFloat32;
  if (name == "fp16") return Precision::Float16;
  if (name == "bf16") return Precision::BFloat16;
  fail<InputError>("the precision must be fp32, tf32, fp16 or bf16, found '{}'", name);
}

}  // namespace roost
