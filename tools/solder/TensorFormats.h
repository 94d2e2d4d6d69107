#pragma once

// Host tensors as the bytes of .npy and .safetensors files. The readers throw `Error` for malformed
// bytes.

#include "compiler/files/Npy.h"
#include "compiler/files/Safetensors.h"
#include "tools/solder/HostTensor.h"

namespace solder::cli {

using NamedTensors = std::map<std::string, HostTensor>;
using files::isNpy;
using files::listSafetensors;

HostTensor readNpy(std::string_view bytes);
std::string writeNpy(const HostTensor &tensor);

/// Reads the tensors called `names`, where the file has them; the others may be of any dtype.
NamedTensors readSafetensors(std::string_view bytes, std::span<const std::string> names);
std::string writeSafetensors(const NamedTensors &tensors);

} // namespace solder::cli
