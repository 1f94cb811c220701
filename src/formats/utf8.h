#pragma once

#include <string>
#include <string_view>

// JSON holds only UTF-8, but a model's names and strings may be any bytes.
namespace roost::formats {

bool is_utf8(std::string_view bytes);

std::string to_hex(std::string_view bytes);
/// Throws FormatError for anything but pairs of hexadecimal digits.
std::string from_hex(std::string_view digits);

}  // namespace roost::formats
