#pragma once

// Tensors in Hugging Face's .safetensors files and NumPy's .npy files.

#include <solder/tensor.h>

#include <map>

namespace solder {

/// The tensors of a checkpoint: a .safetensors file, the .json index of several, or a folder with
/// either. On "cpu" they are read-only and map the files, which may be replaced or removed
/// meanwhile, but not changed in place. Other devices get copies.
SOLDER_API std::map<std::string, Tensor> load_safetensors(const std::string &path,
                                                          Device device = {});
/// Writes one tensor at a time, and replaces an existing file only once all are written.
/// If `path` ends in ".safetensors.index.json", the tensors go to shards beside that index. A shard
/// holds at most `shard_bytes` of them, or one larger tensor.
SOLDER_API void save_safetensors(const std::string &path,
                                 const std::map<std::string, Tensor> &tensors,
                                 const std::map<std::string, std::string> &metadata = {},
                                 std::size_t shard_bytes = 5'000'000'000);

/// A dense copy of the file's array.
SOLDER_API Tensor load_npy(const std::string &path, Device device = {});
/// Replaces an existing file only once the new one is complete.
SOLDER_API void save_npy(const std::string &path, Tensor tensor);

} // namespace solder
