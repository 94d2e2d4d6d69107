#pragma once

// What importing and exporting share of DLPack's Python protocol.

#include "compiler/python/bindings/Bindings.h"

#include <unordered_set>

namespace solder::python {

// How the protocol names CUDA's legacy default stream, and asks for no ordering at all.
inline constexpr intptr_t kDefaultStream = 1, kNoOrdering = -1;

inline intptr_t numberOf(void *stream) {
  return stream != nullptr ? reinterpret_cast<intptr_t>(stream) : kDefaultStream;
}

inline constexpr uint64_t kReadOnlyFlag = 1, kCopiedFlag = 2;

/// Null for a capsule from before DLPack 1.0, which has none.
inline uint64_t *flagsOf(nb::handle capsule) {
  /// The start of a `DLManagedTensorVersioned`, which older DLPack headers lack.
  struct Head {
    uint32_t majorVersion, minorVersion;
    void *context, *deleter;
    uint64_t flags;
  };
  constexpr const char *kName = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), kName) == 0)
    return nullptr;
  return &static_cast<Head *>(PyCapsule_GetPointer(capsule.ptr(), kName))->flags;
}

/// The addresses of the arrays on loan that came in such an old capsule, as JAX's do. They may be
/// read-only, but their owners hand them out without a flag, so Solder may too. Needs the GIL.
inline std::unordered_multiset<const void *> &unflaggedLoans() {
  static auto *addresses = new std::unordered_multiset<const void *>;
  return *addresses;
}

} // namespace solder::python
