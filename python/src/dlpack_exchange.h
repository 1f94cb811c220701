#pragma once

#include <nanobind/ndarray.h>

#include <cstdint>

namespace roost::python {

/// The layout of DLPack 1's DLManagedTensorVersioned.
struct DLPackOwnedTensor {
  uint32_t major_version = 1;
  uint32_t minor_version = 0;
  void* context = nullptr;
  void (*release)(DLPackOwnedTensor* self) = nullptr;
  uint64_t flags = 0;
  nanobind::dlpack::dltensor description;
};

/// The layout of the function table that DLPack 1 hangs on a tensor type as `__dlpack_c_exchange_api__`.
/// A function that fails returns a value other than zero, with a Python exception set.
struct DLPackExchange {
  static constexpr const char* attribute = "__dlpack_c_exchange_api__";
  static constexpr const char* capsule_name = "dlpack_exchange_api";

  uint32_t major_version;
  uint32_t minor_version;
  const DLPackExchange* previous_major_version;
  void* allocate;
  void* export_owned;
  /// Makes a tensor object, which releases `tensor` when it dies. It waits for no stream.
  int (*import_owned)(DLPackOwnedTensor* tensor, void** object);
  /// Describes a tensor without taking a reference or waiting for its stream.
  int (*describe)(void* object, nanobind::dlpack::dltensor* description);
  int (*current_stream)(int32_t device_type, int32_t device_index, void** stream);
};

}  // namespace roost::python
