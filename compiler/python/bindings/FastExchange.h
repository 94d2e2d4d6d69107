#pragma once

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>

namespace solder::python {

/// Version 1 of DLPack's table of C functions, which an array type may offer as
/// `__dlpack_c_exchange_api__`. It is declared here because older DLPack headers lack it.
struct FastExchange {
  uint32_t majorVersion, minorVersion;
  const FastExchange *previous;
  void *allocate, *toManaged, *fromManaged;
  /// May be null. The description lasts until the object changes.
  int (*describe)(void *object, DLTensor *tensor);
  int (*currentStream)(DLDeviceType deviceType, int32_t deviceIndex, void **stream);

  /// Null if the object's type has no such table.
  static const FastExchange *of(nanobind::handle object) {
    static PyObject *const kName = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
    nanobind::object capsule = nanobind::getattr(object.type(), kName, nanobind::none());
    if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") == 0)
      return nullptr;
    const auto *table = static_cast<const FastExchange *>(
        PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    while (table != nullptr && table->majorVersion != 1)
      table = table->previous;
    return table;
  }
};

} // namespace solder::python
