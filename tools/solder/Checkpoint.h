#pragma once

#include "tools/solder/Files.h"
#include "tools/solder/TensorFormats.h"

namespace solder::cli {

/// The tensors that a path holds: a .npy file, a .safetensors file, an index of shards, or a folder
/// with one of the last two. Only the tensors that are asked for are read.
class Checkpoint {
public:
  explicit Checkpoint(const std::string &given);

  /// The one tensor of a .npy file, which has no key. Nothing for any other kind.
  std::optional<HostTensor> array() const;
  /// Those of the keys that it has.
  NamedTensors read(std::span<const std::string> wanted) const;
  std::vector<std::string> keys() const;

private:
  std::string path;
  InputFile file;
  /// For an index, each shard's sorted keys.
  std::optional<std::map<std::string, std::vector<std::string>>> shards;
};

} // namespace solder::cli
