#include "formats/torch_pickle.h"

#include <algorithm>
#include <array>

#include "core/elements.h"
#include "formats/npu.h"

namespace roost::formats {
namespace {

constexpr size_t highest_rank = 64;

template <size_t count>
using DTypeNames = std::array<std::pair<std::string_view, DType>, count>;

constexpr DTypeNames<18> storage_classes{{
    {"FloatStorage", DType::Float32},
    {"HalfStorage", DType::Float16},
    {"BFloat16Storage", DType::BFloat16},
    {"DoubleStorage", DType::Float64},
    {"LongStorage", DType::Int64},
    {"IntStorage", DType::Int32},
    {"ShortStorage", DType::Int16},
    {"CharStorage", DType::Int8},
    {"ByteStorage", DType::UInt8},
    {"BoolStorage", DType::Bool},
    {"ComplexFloatStorage", DType::Complex64},
    {"ComplexDoubleStorage", DType::Complex128},
    {"UntypedStorage", DType::UInt8},
    {"QUInt8Storage", DType::UInt8},
    {"QInt8Storage", DType::Int8},
    {"QInt32Storage", DType::Int32},
    {"QUInt4x2Storage", DType::UInt8},
    {"QUInt2x4Storage", DType::UInt8},
}};

constexpr DTypeNames<14> numpy_codes{{
    {"b1", DType::Bool},
    {"u1", DType::UInt8},
    {"u2", DType::UInt16},
    {"u4", DType::UInt32},
    {"u8", DType::UInt64},
    {"i1", DType::Int8},
    {"i2", DType::Int16},
    {"i4", DType::Int32},
    {"i8", DType::Int64},
    {"f2", DType::Float16},
    {"f4", DType::Float32},
    {"f8", DType::Float64},
    {"c8", DType::Complex64},
    {"c16", DType::Complex128},
}};

std::optional<DType> look_up(const auto& table, std::string_view name) {
  for (const auto& [known, dtype] : table) {
    if (known == name) return dtype;
  }
  return std::nullopt;
}

std::string_view last_part(std::string_view name) { return name.substr(name.rfind('.') + 1); }

/// For a name such as "torch.float32".
std::optional<DType> torch_dtype(const Saved::Object& named) {
  for (auto dtype = DType::Bool; dtype != DType::String; dtype = DType{uint8_t(uint8_t(dtype) + 1)}) {
    if (to_string(dtype) == last_part(named.name)) return dtype;
  }
  return std::nullopt;
}

bool is_true(const Saved* value) { return value && value->as<bool>() && *value->as<bool>(); }

std::string converted(std::string_view bytes, DType from, DType to) {
  const size_t count = bytes.size() / element_bytes(from);
  std::string result(count * element_bytes(to), '\0');
  for (size_t i = 0; i < count; ++i)
    store_element(&result[i * element_bytes(to)], to, load_element(&bytes[i * element_bytes(from)], from));
  return result;
}

}  // namespace

/// A tuple's items, with null past their end.
class TorchUnpickler::Arguments {
 public:
  explicit Arguments(const Saved::Items& items) : items_(&items) {}
  explicit Arguments(const Saved* tuple)
      : items_(tuple && tuple->as<Saved::Sequence>() ? &tuple->as<Saved::Sequence>()->items : nullptr) {}

  const Saved* operator[](size_t index) const {
    return items_ && index < items_->size() ? (*items_)[index] : nullptr;
  }
  template <class T>
  const T* as(size_t index) const {
    return (*this)[index] ? (*this)[index]->as<T>() : nullptr;
  }

 private:
  const Saved::Items* items_;
};

Device saved_device(std::string_view name) {
  try {
    return {name};
  } catch (const DeviceError&) {
    const size_t colon = name.find(':');
    const std::string_view index = colon == std::string_view::npos ? "" : name.substr(colon);
    const bool is_index =
        index.size() > 1 && index.size() < 8 && index.find_first_not_of("0123456789", 1) == index.npos;
    return {std::string_view(fmt::format("privateuseone{}", is_index ? index : ""))};
  }
}

Saved* TorchUnpickler::persistent(const Saved& id) {
  const Arguments fields(&id);
  const auto* kind = fields.as<std::string>(0);
  // The legacy format notes the source of each module's class.
  if (kind && *kind == "module") return add({expect<Saved::Object>(fields[1], "a module's class")});
  if (!kind || *kind != "storage") input_.corrupt("a reference is to something other than a storage");

  const std::string& class_name = expect<Saved::Object>(fields[1], "a storage's class").name;
  const std::optional<DType> dtype = look_up(storage_classes, last_part(class_name));
  if (!dtype) {
    fail<FormatError>(
        "'{}' is newer than this reader, or corrupt: it has a storage of the unknown class {:.100}",
        input_.file().name(), class_name);
  }
  const auto& key = expect<std::string>(fields[2], "a storage's key");
  const int64_t count = expect<int64_t>(fields[4], "a storage's size");
  int64_t bytes = 0;
  if (count < 0 || __builtin_mul_overflow(count, element_bytes(*dtype), &bytes))
    input_.corrupt(fmt::format("a storage has {} elements", count));

  auto found = storages_.find(key);
  if (found == storages_.end()) {
    found = storages_.emplace(key, lazy_tensor(locate_(key, bytes), *dtype, {count})).first;
    if (big_endian_) found->second.storage->swap_as(*dtype);
  }
  LazyTensor whole = found->second;
  whole.dtype = *dtype;
  whole.shape = {count};
  whole.saved_device = saved_device(expect<std::string>(fields[3], "a storage's device"));
  // Before PyTorch 0.4.1 a storage could be a part of another.
  if (const Arguments part(fields[5]); part[0]) {
    whole.storage_offset = expect<int64_t>(part[1], "a storage's offset");
    whole.shape = {expect<int64_t>(part[2], "a storage's size")};
  }
  return checked(std::move(whole));
}

Saved* TorchUnpickler::rebuild(const std::string& name, const Saved::Items& items) {
  if (!name.starts_with("torch.") && !name.starts_with("torch_npu.")) return nullptr;
  const std::string_view function = last_part(name);
  const Arguments arguments(items);
  if (function == "_rebuild_from_type_v2" || function == "_rebuild_from_type") return of_subclass(arguments);
  if (function == "_rebuild_meta_tensor_no_storage") return without_storage(arguments);
  if (function == "_rebuild_device_tensor_from_numpy" || function == "_rebuild_xla_tensor")
    return from_numpy(arguments);

  const auto* inner = arguments.as<LazyTensor>(0);
  if (!inner) return nullptr;
  if (function == "_rebuild_tensor" || function == "_rebuild_tensor_v2" || function == "_rebuild_tensor_v3" ||
      function == "_rebuild_npu_tensor") {
    return from_storage(function, arguments);
  }
  LazyTensor tensor = *inner;
  if (function == "_rebuild_parameter" || function == "_rebuild_parameter_with_state" ||
      function == "Parameter") {
    tensor.requires_grad = !arguments[1] || is_true(arguments[1]);
  } else if (function == "_rebuild_device_tensor_from_cpu_tensor") {
    if (torch_dtype(expect<Saved::Object>(arguments[1], "a tensor's dtype")) != tensor.dtype) return nullptr;
    tensor.saved_device = saved_device(expect<std::string>(arguments[2], "a tensor's device"));
    tensor.requires_grad = is_true(arguments[3]);
  } else {
    return nullptr;
  }
  return checked(std::move(tensor));
}

Saved* TorchUnpickler::from_storage(std::string_view function, const Arguments& arguments) {
  LazyTensor tensor = *arguments.as<LazyTensor>(0);
  const int64_t offset = expect<int64_t>(arguments[1], "a tensor's offset");
  if (__builtin_add_overflow(tensor.storage_offset, offset, &tensor.storage_offset))
    tensor.storage_offset = -1;
  tensor.shape = extents(arguments[2], "a tensor's shape");
  tensor.strides = extents(arguments[3], "a tensor's strides");
  tensor.requires_grad = is_true(arguments[4]);

  const bool names_dtype = function == "_rebuild_tensor_v3";
  if (names_dtype) {
    const std::optional<DType> dtype = torch_dtype(expect<Saved::Object>(arguments[6], "a tensor's dtype"));
    if (!dtype) return nullptr;
    tensor.dtype = *dtype;
    if (big_endian_) tensor.storage->swap_as(*dtype);
  }
  if (function == "_rebuild_npu_tensor") {
    mark_as_npu(tensor, arguments[6], input_.file());
  } else if (const auto* metadata = arguments.as<Saved::Dictionary>(names_dtype ? 7 : 6)) {
    charge(metadata->pairs.size() * sizeof(Saved));
    for (const auto& [key, value] : metadata->pairs) {
      const auto& text = expect<std::string>(key, "a tensor's metadata");
      if (text == "neg") tensor.negated = is_true(value);
      if (text == "conj") tensor.conjugated = is_true(value);
      if (text.starts_with(npu_format_key)) tensor.npu_format = text.substr(npu_format_key.size());
    }
  }
  return checked(std::move(tensor));
}

Saved* TorchUnpickler::from_numpy(const Arguments& arguments) {
  const auto& array = expect<Saved::Object>(arguments[0], "a tensor's array");
  // Protocol 5 has (data, dtype, shape, order), and the others (version, shape, dtype, is Fortran, data).
  const bool is_buffer = last_part(array.name) == "_frombuffer";
  const Arguments fields(is_buffer ? array.arguments : array.state);
  const auto& description = expect<Saved::Object>(fields[is_buffer ? 1 : 2], "an array's dtype");
  const auto held =
      look_up(numpy_codes, expect<std::string>(Arguments(description.arguments)[0], "an array's dtype"));
  const auto dtype = torch_dtype(expect<Saved::Object>(arguments[1], "a tensor's dtype"));
  if (!held || !dtype || (held != dtype && (is_opaque(*held) || is_opaque(*dtype)))) return nullptr;

  std::string bytes = expect<Saved::Bytes>(fields[is_buffer ? 0 : 4], "an array's data").data;
  charge(bytes.size() * std::max<int64_t>(element_bytes(*dtype) / element_bytes(*held), 1));
  if (expect<std::string>(Arguments(description.state)[1], "an array's byte order") == ">")
    swap_byte_order(std::as_writable_bytes(std::span(bytes)), *held);
  // NumPy lacks bfloat16, so that is saved as float32.
  if (held != dtype) bytes = converted(bytes, *held, *dtype);

  Extents shape = extents(fields[is_buffer ? 2 : 1], "an array's shape");
  if (is_buffer && expect<std::string>(fields[3], "an array's order") == "K") return nullptr;
  const bool is_fortran = is_buffer ? *fields.as<std::string>(3) == "F" : is_true(fields[3]);
  if (is_fortran) std::ranges::reverse(shape);
  LazyTensor tensor = lazy_tensor({}, *dtype, std::move(shape));
  if (is_fortran) {
    std::ranges::reverse(tensor.shape);
    std::ranges::reverse(tensor.strides);
  }
  tensor.storage = std::make_shared<Storage>(std::move(bytes));
  tensor.saved_device = saved_device(expect<std::string>(arguments[2], "a tensor's device"));
  tensor.requires_grad = is_true(arguments[3]);
  return checked(std::move(tensor));
}

Saved* TorchUnpickler::without_storage(const Arguments& arguments) {
  const std::optional<DType> dtype = torch_dtype(expect<Saved::Object>(arguments[0], "a tensor's dtype"));
  if (!dtype) return nullptr;
  LazyTensor tensor = meta_tensor(*dtype, extents(arguments[1], "a tensor's shape"),
                                  extents(arguments[2], "a tensor's strides"));
  tensor.requires_grad = is_true(arguments[3]);
  return checked(std::move(tensor));
}

/// The subclass and its attributes are left out. One that only wraps other tensors stays an object.
Saved* TorchUnpickler::of_subclass(const Arguments& arguments) {
  if (!arguments[2] || subclass_depth_ > 0) return nullptr;
  ++subclass_depth_;
  Saved* made = call(*arguments[0], *arguments[2]);
  --subclass_depth_;
  return made->as<LazyTensor>() ? made : nullptr;
}

Saved* TorchUnpickler::checked(LazyTensor tensor) {
  check_view(tensor,
             fmt::format("'{}' is corrupt at {}", input_.file().name(), tensor.storage->record().name));
  if (tensor.saved_device.kind() == "npu" && tensor.npu_format.empty()) tensor.npu_format = plain_npu_format;
  return add({std::move(tensor)});
}

Extents TorchUnpickler::extents(const Saved* value, std::string_view role) const {
  const auto* size = value ? value->as<Saved::Object>() : nullptr;
  if (size && size->name == "torch.Size") value = Arguments(size->arguments)[0];
  const Saved::Items& items = expect<Saved::Sequence>(value, role).items;
  if (items.size() > highest_rank)
    input_.corrupt(fmt::format("a tensor has more than {} axes", highest_rank));
  Extents result;
  for (const Saved* item : items) result.push_back(expect<int64_t>(item, role));
  return result;
}

}  // namespace roost::formats
