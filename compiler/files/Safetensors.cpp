#include "compiler/files/Safetensors.h"

#include "compiler/trace/JsonDocument.h"
#include "compiler/trace/Names.h"

#include <solder/error.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <utility>

namespace solder::files {
namespace {

using nlohmann::json;
using trace::JsonDocument;

constexpr const char *kMetadataKey = "__metadata__";

/// Parses the header, and leaves the data in `bytes`.
JsonDocument takeHeader(std::string_view &bytes) {
  uint64_t length = 0;
  if (!isSafetensors(bytes))
    throw Error("this is not a .safetensors file");
  std::memcpy(&length, bytes.data(), sizeof length);
  bytes.remove_prefix(sizeof length);
  if (length > std::min<uint64_t>(bytes.size(), kMaxHeaderBytes))
    throw Error("the .safetensors header claims " + std::to_string(length) +
                " bytes, more than the file or the format allows");
  return {std::exchange(bytes, bytes.substr(length)).substr(0, length), "the .safetensors header",
          JsonDocument::Losses::accept};
}

std::vector<int64_t> readSizes(const json &entry, const std::string &key) {
  const auto isSize = [](const json &value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= INT64_MAX;
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || list->size() > kMaxFileRank ||
      !std::all_of(list->begin(), list->end(), isSize))
    throw Error("its '" + key + "' is not a short list of sizes");
  return list->get<std::vector<int64_t>>();
}

DType readDType(const json &entry) {
  const auto value = entry.find("dtype");
  if (value == entry.end() || !value->is_string())
    throw Error("it has no 'dtype'");
  const auto &spelling = value->get_ref<const std::string &>();
  const auto *found = std::ranges::find(kDTypes, spelling, &DTypeInfo::safetensorsName);
  if (found == kDTypes.end())
    throw Error("Solder has no dtype like its '" + spelling.substr(0, 16) + "'");
  return static_cast<DType>(found - kDTypes.begin());
}

TensorBytes readEntry(const json &entry, std::string_view data) {
  TensorBytes tensor{{readDType(entry), readSizes(entry, "shape")}};
  const std::vector<int64_t> range = readSizes(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1] || range[1] > std::ssize(data))
    throw Error("its 'data_offsets' are not a range within the file, which may be truncated");
  const size_t count = range[1] - range[0];
  if (count != byteCount(tensor.dtype, tensor.shape))
    throw Error("its " + std::to_string(count) + " bytes don't make a " +
                describe(tensor.dtype, tensor.shape));
  tensor.bytes = data.substr(range[0], count);
  return tensor;
}

/// Judged by the name alone, since Hugging Face's cache links each file to one in another folder.
bool staysInFolder(const std::string &name) {
  const std::filesystem::path path = name;
  return !name.empty() && name.find('\0') == std::string::npos && path.is_relative() &&
         std::find(path.begin(), path.end(), "..") == path.end();
}

std::string textOf(const json &value) {
  try {
    return value.dump();
  } catch (const json::type_error &) {
    throw Error("the names and the metadata in a .safetensors file must be UTF-8");
  }
}

std::string fiveDigits(size_t number) {
  const std::string digits = std::to_string(number);
  return std::string(5 - std::min<size_t>(digits.size(), 5), '0') + digits;
}

} // namespace

bool isSafetensors(std::string_view bytes) {
  return bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == '{';
}

std::map<std::string, TensorBytes>
parseSafetensors(std::string_view bytes, const std::function<bool(const std::string &)> &isWanted) {
  const JsonDocument header = takeHeader(bytes);
  std::map<std::string, TensorBytes> tensors;
  for (const auto &[name, entry] : header.root().items()) {
    try {
      if (name != kMetadataKey && (!isWanted || isWanted(name)))
        tensors[name] = readEntry(entry, bytes);
    } catch (const Error &error) {
      throw Error("tensor '" + name + "': " + error.what());
    }
  }
  return tensors;
}

std::vector<std::string> listSafetensors(std::string_view bytes) {
  const JsonDocument header = takeHeader(bytes);
  std::vector<std::string> names;
  for (const auto &entry : header.root().items())
    if (entry.key() != kMetadataKey)
      names.push_back(entry.key());
  return names;
}

std::map<std::string, std::vector<std::string>> parseShardIndex(std::string_view text) {
  const JsonDocument index(text, "the index", JsonDocument::Losses::accept);
  const auto places = index.root().find("weight_map");
  if (places == index.root().end() || !places->is_object())
    throw Error("this is not an index of shards, which has a 'weight_map'");
  std::map<std::string, std::vector<std::string>> shards;
  for (const auto &[name, shard] : places->items()) {
    if (!shard.is_string() || !staysInFolder(shard.get<std::string>()))
      throw Error("the shard of " + trace::quote(name) + " is not a file in the index's folder");
    shards[shard.get<std::string>()].push_back(name);
  }
  return shards;
}

SafetensorsLayout layOutSafetensors(const std::map<std::string, TensorType> &tensors,
                                    const std::map<std::string, std::string> &metadata) {
  if (tensors.contains(kMetadataKey))
    throw Error(std::string("a .safetensors file can't hold a tensor called ") + kMetadataKey);
  json header = json::object();
  if (!metadata.empty())
    header[kMetadataKey] = metadata;
  SafetensorsLayout layout;
  size_t offset = 0;
  // The format allows no padding, so the widest elements go first to keep all of them aligned.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto &[name, type] : tensors) {
      if (bytesOf(type.dtype) != width)
        continue;
      const size_t start = std::exchange(offset, offset + byteCount(type.dtype, type.shape));
      header[name] = {{"dtype", infoOf(type.dtype).safetensorsName},
                      {"shape", type.shape},
                      {"data_offsets", {start, offset}}};
      layout.order.push_back(name);
    }
  }
  std::string text = textOf(header);
  // Spaces bring the data to a multiple of 64 bytes, so that a mapping starts on a cache line.
  text.append(-(sizeof(uint64_t) + text.size()) % 64, ' ');
  const uint64_t length = text.size();
  if (length > kMaxHeaderBytes)
    throw Error("the .safetensors header would be longer than the format allows");
  layout.header = std::string(reinterpret_cast<const char *>(&length), sizeof length) + text;
  return layout;
}

Sharding splitIntoShards(const std::map<std::string, TensorType> &tensors, const std::string &stem,
                         size_t shardBytes) {
  std::vector<std::map<std::string, TensorType>> groups;
  size_t total = 0, inLast = 0;
  for (const auto &[name, type] : tensors) {
    const size_t bytes = byteCount(type.dtype, type.shape);
    if (groups.empty() || inLast + bytes > shardBytes) {
      groups.emplace_back();
      inLast = 0;
    }
    groups.back()[name] = type;
    inLast += bytes;
    total += bytes;
  }
  Sharding sharding;
  json places = json::object();
  for (size_t index = 0; index < groups.size(); ++index) {
    const std::string shard =
        stem + "-" + fiveDigits(index + 1) + "-of-" + fiveDigits(groups.size()) + ".safetensors";
    for (const auto &entry : groups[index])
      places[entry.first] = shard;
    sharding.shards[shard] = std::move(groups[index]);
  }
  sharding.index = textOf({{"metadata", {{"total_size", total}}}, {"weight_map", places}});
  return sharding;
}

} // namespace solder::files
