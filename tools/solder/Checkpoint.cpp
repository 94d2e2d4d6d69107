#include "tools/solder/Checkpoint.h"

#include "compiler/files/Folders.h"
#include "compiler/trace/Names.h"
#include "tools/solder/Arguments.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::cli {
namespace {

namespace fs = std::filesystem;

std::string fileAt(const std::string &path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored) ? files::checkpointIn(path).string() : path;
}

} // namespace

Checkpoint::Checkpoint(const std::string &given) : path(fileAt(given)), file(path) {
  if (path.ends_with(".index.json")) {
    runtime::checkFileSize(path, file.bytes().size(), files::kMaxHeaderBytes);
    shards = files::parseShardIndex(file.bytes());
  }
}

std::optional<HostTensor> Checkpoint::array() const {
  return isNpy(file.bytes()) ? std::optional(readNpy(file.bytes())) : std::nullopt;
}

NamedTensors Checkpoint::read(std::span<const std::string> wanted) const {
  if (!shards)
    return readSafetensors(file.bytes(), wanted);
  NamedTensors tensors;
  for (const auto &[name, held] : *shards) {
    std::vector<std::string> here;
    for (const std::string &key : wanted)
      if (std::ranges::binary_search(held, key))
        here.push_back(key);
    if (here.empty())
      continue;
    const std::string shardPath = fs::path(path).parent_path() / name;
    const InputFile shard(shardPath);
    within(shardPath, [&] { tensors.merge(readSafetensors(shard.bytes(), here)); });
    for (const std::string &key : here)
      if (!tensors.contains(key))
        throw Error(shardPath + " lacks the tensor " + trace::quote(key) +
                    ", which its index lists");
  }
  return tensors;
}

std::vector<std::string> Checkpoint::keys() const {
  if (!shards)
    return listSafetensors(file.bytes());
  std::vector<std::string> all;
  for (const auto &[name, held] : *shards)
    all.insert(all.end(), held.begin(), held.end());
  return all;
}

} // namespace solder::cli
