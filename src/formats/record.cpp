#include <libdeflate.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "core/fail.h"
#include "core/parallel.h"
#include "formats/storage.h"

namespace roost::formats {
namespace {

/// The product of two polynomials modulo CRC-32's, which has x^0 in the highest bit.
uint32_t multiply(uint32_t left, uint32_t right) {
  uint32_t product = 0;
  for (; left != 0; left <<= 1) {
    if ((left & 0x8000'0000) != 0) product ^= right;
    right = (right >> 1) ^ ((right & 1) != 0 ? 0xEDB8'8320 : 0);
  }
  return product;
}

/// The checksum of some bytes and the `count` that follow them.
uint32_t joined_crc(uint32_t first, uint32_t second, int64_t count) {
  for (uint32_t power = 0x0080'0000 /* x^8 */; count != 0; count >>= 1, power = multiply(power, power)) {
    if ((count & 1) != 0) first = multiply(first, power);
  }
  return first ^ second;
}

/// Checks the bytes at `data` on several threads, each piece straight after `fetch(start, count)`, while it
/// is still in the processor's cache.
void check_pieces(const Record& record, const std::byte* data,
                  const std::function<void(int64_t, int64_t)>& fetch = nullptr) {
  const auto start = [](size_t piece) { return static_cast<int64_t>(piece) * read_piece_bytes; };
  const auto count = [&](size_t piece) { return std::min(read_piece_bytes, record.bytes - start(piece)); };
  std::vector<uint32_t> pieces((record.bytes + read_piece_bytes - 1) / read_piece_bytes);
  run_in_parallel(pieces.size(), [&](size_t piece) {
    if (fetch) fetch(start(piece), count(piece));
    if (record.crc32) pieces[piece] = libdeflate_crc32(0, data + start(piece), count(piece));
  });
  uint32_t crc = 0;
  for (size_t piece = 0; piece < pieces.size(); ++piece) crc = joined_crc(crc, pieces[piece], count(piece));
  if (record.crc32 && crc != *record.crc32) {
    record.file->check_unchanged();
    fail<FormatError>("'{}' is corrupt: {} should have the checksum {:08x}, but has {:08x}",
                      record.file->name(), record.name, *record.crc32, crc);
  }
}

void inflate(const Record& record, std::byte* into) {
  const std::string deflated = record.file->read(record.offset, *record.deflated_bytes);
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  if (libdeflate_deflate_decompress(inflater.get(), deflated.data(), deflated.size(), into, record.bytes,
                                    nullptr) != LIBDEFLATE_SUCCESS) {
    fail<FormatError>("'{}' is corrupt: {} does not inflate to its {} bytes", record.file->name(),
                      record.name, record.bytes);
  }
}

}  // namespace

void Record::read(std::byte* into) const {
  if (deflated_bytes) {
    inflate(*this, into);
    if (crc32) check_pieces(*this, into);
  } else {
    check_pieces(*this, into, [&](int64_t start, int64_t count) {
      file->read(offset + start, std::span(into + start, count));
    });
  }
}

std::string Record::text() const {
  std::string text(bytes, '\0');
  read(reinterpret_cast<std::byte*>(text.data()));
  return text;
}

}  // namespace roost::formats
