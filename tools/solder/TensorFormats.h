#pragma once

// NumPy's .npy and Hugging Face's .safetensors. The readers throw `Error` for malformed bytes.

#include "tools/solder/HostTensor.h"

#include <map>

namespace solder::cli {

using NamedTensors = std::map<std::string, HostTensor>;

/// Far above the rank of any real tensor, and of any trace.
inline constexpr size_t kMaxFileRank = 64;

bool isNpy(std::string_view bytes);
/// Takes formats 1 to 3, either byte order, and C or Fortran order. NumPy saves the 16-bit float
/// of ml_dtypes as two raw bytes, and so do we.
HostTensor readNpy(std::string_view bytes);
std::string writeNpy(const HostTensor &tensor);

/// Reads the tensors called `names`, where the file has them; the others may be of any dtype.
NamedTensors readSafetensors(std::string_view bytes, std::span<const std::string> names);
std::vector<std::string> listSafetensors(std::string_view bytes);
std::string writeSafetensors(const NamedTensors &tensors);

} // namespace solder::cli
