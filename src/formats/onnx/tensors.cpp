#include "formats/onnx/tensors.h"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstring>

#include "core/fail.h"
#include "core/strided_copy.h"

#include "formats/onnx/wire.h"

namespace roost::onnx {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are used as the file has them");

constexpr size_t largest_rank = 64;
/// A sparse tensor is made dense, which a few bytes of a file must not turn into any amount of memory.
constexpr int64_t largest_sparse_bytes = int64_t{1} << 34;

// By TensorProto.DataType, from 1.
constexpr std::array dtypes{
    DType::Float32,  DType::UInt8,        DType::Int8,           DType::UInt16,     DType::Int16,
    DType::Int32,    DType::Int64,        DType::String,         DType::Bool,       DType::Float16,
    DType::Float64,  DType::UInt32,       DType::UInt64,         DType::Complex64,  DType::Complex128,
    DType::BFloat16, DType::Float8E4M3FN, DType::Float8E4M3FNUZ, DType::Float8E5M2, DType::Float8E5M2FNUZ,
    DType::UInt4,    DType::Int4,         DType::Float4E2M1,     DType::Float8E8M0, DType::UInt2,
    DType::Int2,
};

int64_t stored_bits(DType dtype) {
  if (dtype == DType::Int2 || dtype == DType::UInt2) return 2;
  return dtype == DType::Int4 || dtype == DType::UInt4 || dtype == DType::Float4E2M1
             ? 4
             : 8 * element_bytes(dtype);
}

int64_t count_of(const StoredTensor& stored) {
  return Tensor::view(nullptr, stored.dtype, stored.shape).element_count();
}

int64_t stored_bytes(const StoredTensor& stored) {
  const int64_t bits = stored_bits(stored.dtype);
  return bits < 8 ? (count_of(stored) + 8 / bits - 1) / (8 / bits) : count_of(stored) * (bits / 8);
}

void check_shape(const StoredTensor& stored) {
  try {
    if (stored.shape.size() > largest_rank) fail<InputError>("its rank is over {}", largest_rank);
    count_of(stored);
  } catch (const InputError& error) {
    fail<FormatError>("the tensor '{}': {}", stored.name, error.what());
  }
}

Tensor borrowed(std::string_view bytes, std::shared_ptr<void> owner) {
  return Tensor::view(const_cast<char*>(bytes.data()), DType::UInt8, {std::ssize(bytes)}, {}, {},
                      std::move(owner));
}

/// The first element is in the lowest bits.
Tensor unpack(const StoredTensor& stored, const Tensor& packed) {
  const int64_t bits = stored_bits(stored.dtype);
  Tensor tensor = Tensor::empty(stored.dtype, stored.shape);
  const auto* from = static_cast<const uint8_t*>(packed.data());
  auto* to = static_cast<uint8_t*>(tensor.data());
  for (int64_t i = 0, count = tensor.element_count(); i < count; ++i)
    to[i] = (from[i * bits / 8] >> (i * bits % 8)) & ((1 << bits) - 1);
  return tensor;
}

int64_t parse_count(const std::map<std::string, std::string>& entries, const std::string& key,
                    int64_t fallback) {
  const auto found = entries.find(key);
  if (found == entries.end()) return fallback;
  const std::string& text = found->second;
  int64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size() || value < 0)
    fail<FormatError>("expected a number of bytes as its {}, found '{}'", key, text);
  return value;
}

bool lies_within(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

}  // namespace

/// A TensorProto's data, in whichever fields it came.
struct TensorReader::Payload {
  /// Runs of bytes as they are in memory: raw data, floats or doubles.
  std::vector<std::string_view> runs;
  std::vector<int64_t> integers;
  std::vector<std::string> strings;
  std::map<std::string, std::string> external;

  explicit Payload(std::string_view message) {
    for (Reader field = fields_of(message); field.next();) {
      switch (field.tag_and_type()) {
        case delimited(4):
        case delimited(9):
        case delimited(10): runs.push_back(bytes_of(field)); break;
        case fixed32(4):
        case fixed64(10): {
          const char* start = field.data().data();
          field.skip();
          runs.emplace_back(start, field.data().data());
          break;
        }
        case varint(5):
        case varint(7):
        case varint(11):
        case delimited(5):
        case delimited(7):
        case delimited(11): append_integers(field, integers); break;
        case delimited(6): strings.push_back(field.get_string()); break;
        case delimited(13): external.insert(parse_entry(bytes_of(field))); break;
        case delimited(3): fail<UnsupportedError>("a tensor that is stored in segments is not supported");
        default: field.skip();
      }
    }
    std::erase(runs, "");
  }

  /// Each integer holds the bits of one element, or one byte of packed ones.
  Tensor bytes(DType dtype, const std::shared_ptr<void>& owner) const {
    if (runs.size() == 1) return borrowed(runs[0], owner);
    const auto joined = std::make_shared<std::string>();
    for (const std::string_view run : runs) joined->append(run);
    for (size_t i = 0; i < integers.size() && runs.empty(); ++i)
      joined->append(reinterpret_cast<const char*>(&integers[i]), std::min<size_t>(element_bytes(dtype), 8));
    return borrowed(*joined, joined);
  }
};

DType dtype_from_number(int64_t number) {
  if (number < 1 || number > std::ssize(dtypes))
    fail<UnsupportedError>("ONNX's data type {} is not supported", number);
  return dtypes[number - 1];
}

int64_t number_of(DType dtype) { return std::ranges::find(dtypes, dtype) - dtypes.begin() + 1; }

StoredTensor parse_tensor(std::string_view message) {
  StoredTensor stored;
  stored.message = message;
  int64_t number = 0;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case varint(1):
      case delimited(1): append_integers(field, stored.shape); break;
      case varint(2): number = field.get_int64(); break;
      case delimited(8): stored.name = field.get_string(); break;
      case varint(14): stored.is_external = field.get_int64() == 1; break;
      default: field.skip();
    }
  }
  if (number == 0) fail<FormatError>("the tensor '{}' has no data type", stored.name);
  stored.dtype = dtype_from_number(number);
  check_shape(stored);
  return stored;
}

StoredTensor parse_sparse_tensor(std::string_view message) {
  std::string_view values;
  Extents shape;
  for (Reader field = fields_of(message); field.next();) {
    switch (field.tag_and_type()) {
      case delimited(1): values = bytes_of(field); break;
      case varint(3):
      case delimited(3): append_integers(field, shape); break;
      default: field.skip();
    }
  }
  StoredTensor stored = parse_tensor(values);
  stored.shape = std::move(shape);
  stored.message = message;
  stored.is_sparse = true;
  check_shape(stored);
  return stored;
}

Tensor TensorReader::read(const StoredTensor& stored) {
  try {
    return stored.is_sparse ? read_sparse(stored) : read_dense(stored);
  } catch (const protozero::exception&) {
    fail<FormatError>("{}: the tensor '{}' is corrupt", model_->label, stored.name);
  } catch (const FormatError& error) {
    fail<FormatError>("{}: the tensor '{}': {}", model_->label, stored.name, error.what());
  }
}

Tensor TensorReader::read_dense(const StoredTensor& stored) {
  Payload payload(stored.message);
  if (stored.dtype == DType::String) {
    if (std::ssize(payload.strings) != count_of(stored))
      fail<FormatError>("expected {} strings, found {}", count_of(stored), payload.strings.size());
    return Tensor::strings(stored.shape, std::move(payload.strings));
  }
  const Tensor bytes = stored.is_external ? read_external(stored, payload.external)
                                          : payload.bytes(stored.dtype, model_->owner);
  if (bytes.byte_count() != stored_bytes(stored)) {
    fail<FormatError>("expected {} bytes for {}{}, found {}", stored_bytes(stored), to_string(stored.dtype),
                      to_string(stored.shape), bytes.byte_count());
  }
  return stored_bits(stored.dtype) < 8 ? unpack(stored, bytes) : bytes.viewed_as(stored.dtype, stored.shape);
}

Tensor TensorReader::read_sparse(const StoredTensor& stored) {
  std::array<std::string_view, 2> parts;
  for (Reader field = fields_of(stored.message); field.next();) {
    const uint32_t key = field.tag_and_type();
    if (key == delimited(1) || key == delimited(2)) {
      parts[key == delimited(1) ? 0 : 1] = bytes_of(field);
    } else {
      field.skip();
    }
  }
  const Tensor values = read_dense(parse_tensor(parts[0]));
  const int64_t count = values.element_count();
  const Tensor indices = count == 0 ? Tensor::empty(DType::Int64, {0}) : read_dense(parse_tensor(parts[1]));
  // An index is one row-major position, or one coordinate for each axis.
  const Extents extents = indices.shape().size() == 2 ? stored.shape : Extents{count_of(stored)};
  if (!is_integer(indices.dtype()) || indices.element_count() != count * std::ssize(extents))
    fail<FormatError>("expected an index for each of {} values, found {}", count, to_string(indices.shape()));
  const int64_t width = element_bytes(stored.dtype);
  if (count_of(stored) > largest_sparse_bytes / width)
    fail<FormatError>("it would take more than {} bytes as a dense tensor", largest_sparse_bytes);

  Tensor dense = Tensor::empty(stored.dtype, stored.shape);
  std::memset(dense.data(), 0, dense.byte_count());
  for (int64_t i = 0, next = 0; i < count; ++i) {
    int64_t position = 0;
    for (const int64_t extent : extents) {
      const auto index = scalar_as<int64_t>(indices.at(next++));
      if (index < 0 || index >= extent)
        fail<FormatError>("index {} is out of range for a size of {}", index, extent);
      position = position * extent + index;
    }
    std::memcpy(static_cast<char*>(dense.data()) + position * width,
                static_cast<char*>(values.data()) + i * width, width);
  }
  return stored.dtype == DType::String ? copy_strings(dense) : dense;
}

std::filesystem::path TensorReader::locate(const std::string& location) const {
  if (model_->folders.empty()) {
    fail<FormatError>(
        "its data is in the file '{}', but a model that is given as bytes has no folder; give its path, or "
        "the tensor in `weights`",
        location);
  }
  // A model that was exported on Windows spells its paths so.
  std::string portable = location;
  std::ranges::replace(portable, '\\', '/');
  const std::filesystem::path relative(portable);
  std::error_code error;
  std::filesystem::path path = std::filesystem::weakly_canonical(model_->folders[0] / relative, error);
  const auto is_inside = [&](const std::filesystem::path& folder) { return lies_within(path, folder); };
  if (error || relative.is_absolute() || location.find('\0') != std::string::npos ||
      std::ranges::none_of(model_->folders, is_inside))
    fail<FormatError>("its external path '{}' leaves the model's folder", location.c_str());
  return path;
}

Tensor TensorReader::read_external(const StoredTensor& stored,
                                   const std::map<std::string, std::string>& entries) {
  const auto location = entries.find("location");
  if (location == entries.end() || location->second.empty())
    fail<WeightError>("the initializer '{}' has no data", stored.name);
  auto file = files_.find(location->second);
  if (file == files_.end()) {
    const auto opened = formats::File::open(locate(location->second));
    file = files_.emplace(location->second, std::pair(opened, contents_of(*opened, model_->access))).first;
  }
  const int64_t offset = parse_count(entries, "offset", 0);
  const int64_t length = parse_count(entries, "length", stored_bytes(stored));
  file->second.first->check_range(offset, length, "its data");
  return file->second.second.viewed_as(DType::UInt8, {length}, {}, offset);
}

void TensorReader::check_unchanged() const {
  if (model_->file) model_->file->check_unchanged();
  for (const auto& entry : files_) entry.second.first->check_unchanged();
}

WeightSources TensorReader::as_sources(const TensorMap& tensors) const {
  std::map<const void*, std::shared_ptr<const formats::File>, std::greater<>> by_start;
  if (model_->file) by_start[model_->bytes.data()] = model_->file;
  for (const auto& entry : files_) by_start[entry.second.second.data()] = entry.second.first;
  WeightSources sources(tensors.begin(), tensors.end());
  for (auto& [name, source] : sources) {
    const auto found = by_start.lower_bound(source.tensor.data());
    if (found == by_start.end() || !source.tensor.device().is_host() ||
        !std::less<const void*>()(source.tensor.data(),
                                  static_cast<const char*>(found->first) + found->second->size()))
      continue;
    source.read = [tensor = source.tensor] { return formats::with_passing_pages(tensor); };
    source.confirm = [file = found->second] { file->check_unchanged(); };
  }
  return sources;
}

}  // namespace roost::onnx
