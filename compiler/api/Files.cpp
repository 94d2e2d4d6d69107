// Loading and saving tensors.

#include "runtime/file/Files.h"
#include "compiler/api/Handle.h"
#include "compiler/files/Folders.h"
#include "compiler/files/Npy.h"
#include "compiler/files/Safetensors.h"
#include "compiler/trace/Names.h"

#include <algorithm>
#include <deque>
#include <filesystem>

namespace solder {
namespace {

namespace fs = std::filesystem;
using files::kIndexEnding;
using Checkpoint = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;
using Types = std::map<std::string, files::TensorType>;

/// Runs `body`, and puts `place` before the message of what it throws.
template <typename Body> auto within(const std::string &place, const Body &body) {
  try {
    return body();
  } catch (const Error &error) {
    throw Error(place + ": " + error.what());
  }
}

Tensor copyOf(const files::TensorType &type, std::string_view bytes, Device device) {
  return Tensor::from_bytes(bytes.data(), bytes.size(), type.dtype, type.shape, device);
}

Tensor place(const files::TensorBytes &tensor, std::shared_ptr<void> mapping, Device device) {
  if (device != Device("cpu"))
    return copyOf(tensor, tensor.bytes, device);
  // Kernels need aligned elements, which the format doesn't promise.
  void *data = const_cast<char *>(tensor.bytes.data());
  if (reinterpret_cast<uintptr_t>(data) % bytesOf(tensor.dtype) != 0)
    return copyOf(tensor, tensor.bytes, device).read_only();
  constexpr std::string_view kName = "load_safetensors";
  detail::Stored layout = detail::denseLayout(kName, detail::Access::impl(device), tensor.dtype,
                                              std::span(tensor.shape));
  layout.owner = std::move(mapping);
  layout.isReadOnly = true;
  return detail::tensorOf(detail::borrow(kName, std::move(layout), data, nullptr));
}

Checkpoint loadFile(const std::string &path, Device device,
                    const std::function<bool(const std::string &)> &isWanted = nullptr) {
  const auto file = std::make_shared<runtime::MappedFile>(path);
  return within(path, [&] {
    Checkpoint tensors;
    for (const auto &entry : files::parseSafetensors(file->bytes(), isWanted))
      tensors[entry.first] = within("tensor " + trace::quote(entry.first),
                                    [&] { return place(entry.second, file, device); });
    return tensors;
  });
}

Checkpoint loadShards(const fs::path &index, Device device) {
  const std::string text = runtime::readFile(index, files::kMaxHeaderBytes);
  Checkpoint tensors;
  for (const auto &entry : within(index, [&] { return files::parseShardIndex(text); })) {
    const std::string shard = index.parent_path() / entry.first;
    const std::vector<std::string> &names = entry.second;
    tensors.merge(loadFile(
        shard, device, [&](const auto &name) { return std::ranges::binary_search(names, name); }));
    for (const std::string &name : names)
      if (!tensors.contains(name))
        throw Error(shard + " lacks the tensor " + trace::quote(name) + ", which its index lists");
  }
  return tensors;
}

files::TensorType typeOf(const Tensor &tensor) {
  const Shape shape = tensor.shape();
  return {tensor.dtype(), {shape.begin(), shape.end()}};
}

/// A link is followed, as any write would. A pipe or a device must not be renamed over.
std::string fileToReplace(const std::string &path) {
  std::error_code error;
  if (!fs::exists(path, error))
    return path;
  if (!fs::is_regular_file(path, error))
    throw Error("cannot write " + path + ": it is not a regular file");
  const fs::path target = fs::canonical(path, error);
  return error ? path : target.string();
}

void writeElements(runtime::FileReplacement &file, const Tensor &tensor) {
  const detail::StoredRef stored = detail::storedOf(tensor);
  const size_t count = stored->elements() * bytesOf(stored->dtype);
  if (stored->device->isHost() && stored->isDense())
    return file.write({static_cast<const char *>(stored->data), count});
  std::string bytes(count, '\0');
  detail::tensorOf(stored).to_bytes(bytes.data(), count, stored->dtype);
  file.write(bytes);
}

void writeTensors(runtime::FileReplacement &file, const Checkpoint &tensors, const Types &chosen,
                  const Metadata &metadata) {
  const auto [header, order] = files::layOutSafetensors(chosen, metadata);
  file.write(header);
  for (const std::string &name : order)
    writeElements(file, tensors.at(name));
}

} // namespace

Checkpoint load_safetensors(const std::string &path, Device device) {
  std::error_code ignored;
  const fs::path file =
      fs::is_directory(path, ignored) ? files::checkpointIn(path) : fs::path(path);
  return file.extension() == ".json" ? loadShards(file, device) : loadFile(file, device);
}

void save_safetensors(const std::string &path, const Checkpoint &tensors, const Metadata &metadata,
                      size_t shardBytes) {
  Types types;
  for (const auto &entry : tensors)
    types[entry.first] =
        within("tensor " + trace::quote(entry.first), [&] { return typeOf(entry.second); });
  runtime::FileReplacement file(fileToReplace(path));
  std::deque<runtime::FileReplacement> shardFiles;
  if (path.ends_with(kIndexEnding)) {
    const std::string name = fs::path(path).filename();
    const files::Sharding sharding = files::splitIntoShards(
        types, name.substr(0, name.size() - kIndexEnding.size()), shardBytes);
    for (const auto &[shard, chosen] : sharding.shards)
      writeTensors(shardFiles.emplace_back(fileToReplace(fs::path(path).replace_filename(shard))),
                   tensors, chosen, metadata);
    file.write(sharding.index);
  } else {
    writeTensors(file, tensors, types, metadata);
  }
  for (runtime::FileReplacement &shard : shardFiles)
    shard.commit();
  file.commit();
}

Tensor load_npy(const std::string &path, Device device) {
  const runtime::MappedFile file(path);
  return within(path, [&] {
    const files::NpyArray array = files::parseNpy(file.bytes());
    return array.isPlain() ? copyOf(array, array.bytes, device)
                           : copyOf(array, array.plainBytes(), device);
  });
}

void save_npy(const std::string &path, Tensor tensor) {
  const std::string header = files::npyHeader(typeOf(tensor));
  runtime::FileReplacement file(fileToReplace(path));
  file.write(header);
  writeElements(file, tensor);
  file.commit();
}

} // namespace solder
