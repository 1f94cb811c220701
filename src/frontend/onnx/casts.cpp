#include "core/fail.h"
#include "frontend/onnx/conversion.h"
#include "frontend/onnx/table.h"

namespace roost::onnx {
namespace {

Conversion conversion_of(Call& call) {
  const std::string mode = call.text("round_mode", "up");
  if (mode != "up" && mode != "down" && mode != "nearest")
    fail<FormatError>("expected the round_mode 'up', 'down' or 'nearest', found '{}'", mode);
  return {call.flag("saturate", true),
          mode == "up" ? PowerRounding::Up : (mode == "down" ? PowerRounding::Down : PowerRounding::Nearest)};
}

Value cast(Call& call) { return convert_to(call.tensor(0), call.dtype("to"), conversion_of(call)); }

Value cast_like(Call& call) {
  return convert_to(call.tensor(0), call.parameter(1)->dtype(), conversion_of(call));
}

Value bit_cast(Call& call) {
  const Term x = call.tensor(0);
  const DType dtype = call.dtype("to");
  if (bit_width(x->dtype()) != bit_width(dtype)) {
    fail<FormatError>("expected dtypes of one width, found {} and {}", to_string(x->dtype()),
                      to_string(dtype));
  }
  const auto as_number = [](DType type) { return type == DType::Bool ? DType::UInt8 : type; };
  return x.with(call.builder.bitcast(x.to(as_number(x->dtype())), as_number(dtype))).to(dtype);
}

constexpr Lowering table[] = {{"BitCast", bit_cast}, {"Cast", cast}, {"CastLike", cast_like}};

}  // namespace

std::span<const Lowering> cast_lowerings() { return table; }

}  // namespace roost::onnx
