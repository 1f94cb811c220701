#include "formats/storage.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "core/fail.h"

namespace roost::formats {
namespace {

/// Page faults cost more than the copy out of the page cache does, so large buffers get huge pages.
std::shared_ptr<void> allocate(int64_t bytes) {
  if (bytes < read_piece_bytes) {
    const auto tensor = std::make_shared<Tensor>(Tensor::empty(DType::UInt8, {bytes}));
    return {tensor, tensor->data()};
  }
  const size_t mapped = bytes + read_piece_bytes;
  void* base = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (base == MAP_FAILED) throw std::bad_alloc();
  void* data = base;
  size_t room = mapped;
  std::align(read_piece_bytes, bytes, data, room);
  madvise(data, bytes, MADV_HUGEPAGE);
  return {data, [base, mapped](void*) { munmap(base, mapped); }};
}

}  // namespace

Storage::Storage(std::string bytes) : resident_(std::move(bytes)) { record_.bytes = std::ssize(*resident_); }

void Storage::locate(std::shared_ptr<const File> file, int64_t offset) {
  file->check_range(offset, record_.bytes, record_.name);
  record_.file = std::move(file);
  record_.offset = offset;
}

std::shared_ptr<void> Storage::read() const {
  if (!resident_ && !record_.file) fail<WeightError>("{} was saved without its bytes", record_.name);
  std::shared_ptr<void> memory = allocate(record_.bytes);
  auto* data = static_cast<std::byte*>(memory.get());
  if (resident_) {
    std::memcpy(data, resident_->data(), record_.bytes);
  } else {
    record_.read(data);
  }
  if (swapped_as_) swap_byte_order(std::span(data, record_.bytes), *swapped_as_);
  return memory;
}

std::shared_ptr<void> Storage::load(const Device& device) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<void> memory = loaded_[device].lock();
  if (memory) return memory;
  if (device.is_host()) {
    memory = read();
  } else {
    const std::shared_ptr<void> host = load(Device());
    const auto copy =
        std::make_shared<Tensor>(copy_to(Tensor::view(host.get(), DType::UInt8, {record_.bytes}), device));
    memory = {copy, copy->data()};
  }
  loaded_[device] = memory;
  return memory;
}

LazyTensor lazy_tensor(Record record, DType dtype, Extents shape) {
  LazyTensor tensor;
  tensor.dtype = dtype;
  tensor.strides.assign(shape.size(), 1);
  for (size_t axis = shape.size(); axis-- > 1;) {
    // An overflow is left for check_view to find.
    __builtin_mul_overflow(tensor.strides[axis], std::max<int64_t>(shape[axis], 1),
                           &tensor.strides[axis - 1]);
  }
  tensor.shape = std::move(shape);
  tensor.storage = std::make_shared<Storage>(std::move(record));
  return tensor;
}

LazyTensor meta_tensor(DType dtype, Extents shape, Extents strides) {
  // An overflow wraps around, and is left for check_view to find.
  uint64_t count = 1;
  for (size_t axis = 0; axis < std::min(shape.size(), strides.size()); ++axis)
    count += static_cast<uint64_t>(std::max<int64_t>(shape[axis], 1) - 1) * strides[axis];
  const auto bytes = static_cast<int64_t>(count * element_bytes(dtype));
  LazyTensor tensor = lazy_tensor({nullptr, "a meta tensor", 0, bytes}, dtype, std::move(shape));
  tensor.strides = std::move(strides);
  tensor.saved_device = Device("meta");
  tensor.is_fake = true;
  return tensor;
}

int64_t number_bytes(DType dtype) {
  const bool is_complex =
      dtype == DType::Complex32 || dtype == DType::Complex64 || dtype == DType::Complex128;
  return element_bytes(dtype) / (is_complex ? 2 : 1);
}

void swap_byte_order(std::span<std::byte> elements, DType dtype) {
  const size_t width = number_bytes(dtype);
  for (size_t at = 0; width > 1 && at + width <= elements.size(); at += width)
    std::ranges::reverse(elements.subspan(at, width));
}

void check_view(const LazyTensor& tensor, std::string_view what) {
  const int64_t width = element_bytes(tensor.dtype);
  bool valid = tensor.shape.size() == tensor.strides.size() && tensor.storage_offset >= 0;
  int64_t dense_bytes = width;
  int64_t last = tensor.storage_offset;
  for (size_t axis = 0; valid && axis < tensor.shape.size(); ++axis) {
    const int64_t extent = std::max<int64_t>(tensor.shape[axis], 1);
    int64_t reach = 0;
    valid = tensor.shape[axis] >= 0 && tensor.strides[axis] >= 0 &&
            !__builtin_mul_overflow(dense_bytes, extent, &dense_bytes) &&
            !__builtin_mul_overflow(extent - 1, tensor.strides[axis], &reach) &&
            !__builtin_add_overflow(last, reach, &last);
  }
  const int64_t held = tensor.storage->record().bytes / width;
  if (!valid || (last >= held && std::ranges::count(tensor.shape, 0) == 0)) {
    fail<FormatError>(
        "{}: a {} tensor of shape {}, strides {} and offset {} does not fit its storage of {} elements", what,
        to_string(tensor.dtype), to_string(tensor.shape), to_string(tensor.strides), tensor.storage_offset,
        held);
  }
}

}  // namespace roost::formats
