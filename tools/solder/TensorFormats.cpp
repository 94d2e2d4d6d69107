#include "tools/solder/TensorFormats.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::cli {

HostTensor readNpy(std::string_view bytes) {
  const files::NpyArray array = files::parseNpy(bytes);
  return {array.dtype, array.shape, array.plainBytes()};
}

std::string writeNpy(const HostTensor &tensor) {
  return files::npyHeader({tensor.dtype, tensor.shape}) + tensor.bytes;
}

NamedTensors readSafetensors(std::string_view bytes, std::span<const std::string> names) {
  if (!files::isSafetensors(bytes))
    throw Error("this is neither a .npy nor a .safetensors file");
  const auto isWanted = [&](const std::string &name) {
    return std::ranges::find(names, name) != names.end();
  };
  NamedTensors tensors;
  for (const auto &[name, tensor] : files::parseSafetensors(bytes, isWanted))
    tensors[name] = {tensor.dtype, tensor.shape, std::string(tensor.bytes)};
  return tensors;
}

std::string writeSafetensors(const NamedTensors &tensors) {
  std::map<std::string, files::TensorType> types;
  for (const auto &[name, tensor] : tensors)
    types[name] = {tensor.dtype, tensor.shape};
  auto [bytes, order] = files::layOutSafetensors(types);
  for (const std::string &name : order)
    bytes += tensors.at(name).bytes;
  return bytes;
}

} // namespace solder::cli
