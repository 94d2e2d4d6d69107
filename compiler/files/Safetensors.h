#pragma once

// Hugging Face's .safetensors format. The parsers throw `Error` for malformed bytes.

#include "compiler/files/TensorBytes.h"

#include <functional>
#include <map>

namespace solder::files {

/// Of a header, by the format's own limit, and so of an index too.
inline constexpr size_t kMaxHeaderBytes = 100'000'000;

bool isSafetensors(std::string_view bytes);
/// The tensors that are wanted, or all. The others may be of any dtype.
std::map<std::string, TensorBytes>
parseSafetensors(std::string_view bytes,
                 const std::function<bool(const std::string &name)> &isWanted = nullptr);
std::vector<std::string> listSafetensors(std::string_view bytes);

/// From the index of a sharded checkpoint: each shard's path, which stays within the index's
/// folder, and the sorted names of its tensors.
std::map<std::string, std::vector<std::string>> parseShardIndex(std::string_view text);

/// A file is its header, and then the elements of the tensors in this order.
struct SafetensorsLayout {
  std::string header;
  std::vector<std::string> order;
};
SafetensorsLayout layOutSafetensors(const std::map<std::string, TensorType> &tensors,
                                    const std::map<std::string, std::string> &metadata = {});

struct Sharding {
  /// The tensors of each file, by its name, such as "model-00001-of-00002.safetensors".
  std::map<std::string, std::map<std::string, TensorType>> shards;
  std::string index;
};
Sharding splitIntoShards(const std::map<std::string, TensorType> &tensors, const std::string &stem,
                         size_t shardBytes);

} // namespace solder::files
