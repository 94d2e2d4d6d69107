#include "tools/solder/TensorFormats.h"

#include "compiler/trace/JsonDocument.h"

#include <solder/error.h>

#include <algorithm>
#include <cstring>
#include <utility>

namespace solder::cli {
namespace {

using nlohmann::json;
using trace::JsonDocument;

constexpr const char *kMetadataKey = "__metadata__";
/// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;

/// Parses the header, and leaves the data in `bytes`.
JsonDocument takeHeader(std::string_view &bytes) {
  uint64_t length = 0;
  if (bytes.size() <= sizeof length || bytes[sizeof length] != '{')
    throw Error("this is neither a .npy nor a .safetensors file");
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

HostTensor readEntry(const json &entry, std::string_view data) {
  HostTensor tensor{readDType(entry), readSizes(entry, "shape")};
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

} // namespace

NamedTensors readSafetensors(std::string_view bytes, std::span<const std::string> names) {
  const JsonDocument document = takeHeader(bytes);
  const json &header = document.root();
  NamedTensors tensors;
  for (const std::string &name : names) {
    try {
      if (const auto entry = header.find(name); entry != header.end())
        tensors[name] = readEntry(*entry, bytes);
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

std::string writeSafetensors(const NamedTensors &tensors) {
  json header = json::object();
  std::string data;
  // The format allows no padding, so the widest elements go first to keep all of them aligned.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto &[name, tensor] : tensors) {
      if (name == kMetadataKey)
        throw Error("a .safetensors file can't hold a tensor called " + name);
      if (bytesOf(tensor.dtype) != width)
        continue;
      header[name] = {{"dtype", infoOf(tensor.dtype).safetensorsName},
                      {"shape", tensor.shape},
                      {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += tensor.bytes;
    }
  }
  std::string text = header.dump();
  text.append(-text.size() % 8, ' ');
  const uint64_t length = text.size();
  return std::string(reinterpret_cast<const char *>(&length), sizeof length) + text + data;
}

} // namespace solder::cli
