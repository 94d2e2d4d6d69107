// Loading and saving tensors.

#include "compiler/python/bindings/Casters.h"
#include "compiler/python/bindings/WithoutGil.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>

namespace solder::python {
namespace {

using namespace nb::literals;
using Path = std::filesystem::path;
using Metadata = std::map<std::string, std::string>;

/// Another library's array is read during the call, so it needs no copy.
Tensor toSaved(const Operand &operand) {
  return operand.isArray() ? argumentFrom(operand.object) : Tensor(operand);
}

template <auto Load> auto load(const Path &path, const std::optional<std::string> &device) {
  WithoutGil released;
  return Load(path, device ? Device(*device) : Device());
}

void saveSafetensors(const Path &path, const std::map<std::string, Operand> &given,
                     const std::optional<Metadata> &metadata, size_t shardBytes) {
  std::map<std::string, Tensor> tensors;
  for (const auto &[name, operand] : given)
    tensors[name] = toSaved(operand);
  WithoutGil released;
  save_safetensors(path, tensors, metadata.value_or(Metadata()), shardBytes);
}

void saveNpy(const Path &path, const Operand &given) {
  const Tensor tensor = toSaved(given);
  WithoutGil released;
  save_npy(path, tensor);
}

} // namespace

void bindFiles(nb::module_ &module) {
  module.def("load_safetensors", load<load_safetensors>, "path"_a, "device"_a = nb::none(),
             "The tensors of a .safetensors file, an index of shards, or a folder with either.");
  module.def("save_safetensors", saveSafetensors, "path"_a, "tensors"_a, "metadata"_a = nb::none(),
             "shard_bytes"_a = 5'000'000'000,
             "Writes a .safetensors file, or an index and its shards.");
  module.def("load_npy", load<load_npy>, "path"_a, "device"_a = nb::none(),
             "The array in a .npy file.");
  module.def("save_npy", saveNpy, "path"_a, "tensor"_a, "Writes a tensor as a .npy file.");
}

} // namespace solder::python
