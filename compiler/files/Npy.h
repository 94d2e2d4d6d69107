#pragma once

// NumPy's .npy format. NumPy saves the 16-bit float of ml_dtypes as two raw bytes, and so do we.

#include "compiler/files/TensorBytes.h"

namespace solder::files {

struct NpyArray : TensorBytes {
  bool isBigEndian = false;
  bool isFortranOrder = false;

  bool isPlain() const { return !isBigEndian && !isFortranOrder; }
  /// The elements, little-endian and in row-major order.
  std::string plainBytes() const;
};

bool isNpy(std::string_view bytes);
/// Takes formats 1 to 3. Throws `Error` for malformed bytes.
NpyArray parseNpy(std::string_view bytes);
/// What comes before the plain elements.
std::string npyHeader(const TensorType &type);

} // namespace solder::files
