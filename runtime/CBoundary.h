#pragma once

// What the C APIs of libsolder and libsolder-runtime share.

#include "runtime/Call.h"

#include <dlpack/dlpack.h>

namespace solder::runtime {

DLDataType toDLPack(DType dtype);
DLDevice toDLPack(const Device &device);
/// Throws for a type that Solder lacks.
DType fromDLPack(DLDataType dtype);

/// Views of a call's tensors, valid until this thread's next call of it. Doesn't allocate once
/// warm. Throws for a wrong count, an unknown dtype, or a tensor on another device.
std::pair<Views, Views> viewsOf(const Signature &signature, const Device &device,
                                const DLTensor *inputs, size_t inputCount, const DLTensor *outputs,
                                size_t outputCount);

/// This thread's last error message.
const char *lastError() noexcept;
/// Makes the exception in flight this thread's last error, and gives 1.
int recordError() noexcept;

/// Runs `body`, and gives 0, or 1 if it throws.
template <typename Body> int statusOf(Body &&body) noexcept {
  try {
    body();
    return 0;
  } catch (...) {
    return recordError();
  }
}

} // namespace solder::runtime
