#include "compiler/files/Npy.h"

#include <solder/error.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>
#include <utility>

namespace solder::files {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
/// NumPy's type codes, without the byte order, indexed by `DType`. It has none for 8-bit floats.
constexpr std::array<std::string_view, kDTypes.size()> kCodes = {
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "V2", "f4", "f8", "", ""};

/// Reads the Python literal {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }.
class HeaderParser {
public:
  explicit HeaderParser(std::string_view text) : rest(text) {}

  NpyArray parse() {
    bool hasType = false, hasOrder = false, hasShape = false;
    expect("{");
    readList("}", [&] {
      const std::string_view key = readString();
      expect(":");
      if (key == "descr" && !std::exchange(hasType, true))
        readType();
      else if (key == "fortran_order" && !std::exchange(hasOrder, true))
        readOrder();
      else if (key == "shape" && !std::exchange(hasShape, true))
        readShape();
      else
        throw Error("the .npy header has an unknown or repeated key");
    });
    if (!hasType || !hasOrder || !hasShape)
      throw Error("the .npy header lacks one of 'descr', 'fortran_order' and 'shape'");
    return header;
  }

private:
  bool accept(std::string_view token) {
    while (!rest.empty() && std::isspace(static_cast<unsigned char>(rest.front())))
      rest.remove_prefix(1);
    if (!rest.starts_with(token))
      return false;
    rest.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token))
      throw Error("the .npy header is malformed: expected " + std::string(token));
  }

  template <typename ReadItem> void readList(std::string_view closing, ReadItem readItem) {
    while (!accept(closing)) {
      readItem();
      if (!accept(","))
        return expect(closing);
    }
  }

  std::string_view readString() {
    const char quote = accept("\"") ? '"' : (expect("'"), '\'');
    const size_t end = rest.find(quote);
    if (end == std::string_view::npos)
      throw Error("the .npy header is malformed: a string never ends");
    return std::exchange(rest, rest.substr(end + 1)).substr(0, end);
  }

  void readType() {
    if (accept("["))
      throw Error("the .npy file holds records; save one field as a plain array");
    const std::string_view spelling = readString();
    const std::string_view code = spelling.substr(spelling.find_first_of("<>|=") == 0 ? 1 : 0);
    const auto *found = std::ranges::find(kCodes, code);
    if (found == kCodes.end() || code.empty())
      throw Error("the .npy file's type '" + std::string(spelling.substr(0, 16)) +
                  "' is not a boolean, an integer or a float of up to 64 bits");
    header.dtype = static_cast<DType>(found - kCodes.begin());
    header.isBigEndian = spelling.starts_with('>');
  }

  void readOrder() {
    header.isFortranOrder = accept("True");
    if (!header.isFortranOrder)
      expect("False");
  }

  void readShape() {
    expect("(");
    readList(")", [&] {
      if (header.shape.size() == kMaxFileRank)
        throw Error("the .npy file's rank is above " + std::to_string(kMaxFileRank));
      const auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), header.shape.emplace_back());
      if (error != std::errc())
        throw Error("the .npy header is malformed: a size is not a 64-bit integer");
      rest.remove_prefix(end - rest.data());
      accept("L"); // Python 2 wrote long integers so.
    });
  }

  std::string_view rest;
  NpyArray header;
};

std::string_view takeBytes(std::string_view &bytes, size_t count) {
  if (bytes.size() < count)
    throw Error("the .npy file ends inside its header");
  return std::exchange(bytes, bytes.substr(count)).substr(0, count);
}

} // namespace

std::string NpyArray::plainBytes() const {
  std::string plain(bytes);
  const ptrdiff_t width = bytesOf(dtype);
  for (int64_t from = 0; isFortranOrder && from < std::ssize(bytes) / width; ++from) {
    int64_t rest = from, to = 0;
    for (const int64_t size : shape) {
      to = to * size + rest % size;
      rest /= size;
    }
    std::memcpy(&plain[to * width], &bytes[from * width], width);
  }
  for (auto at = plain.begin(); isBigEndian && at != plain.end(); at += width)
    std::reverse(at, at + width);
  return plain;
}

bool isNpy(std::string_view bytes) { return bytes.starts_with(kMagic); }

NpyArray parseNpy(std::string_view bytes) {
  if (!isNpy(bytes))
    throw Error("this is not a .npy file");
  const int version = static_cast<uint8_t>(takeBytes(bytes, kMagic.size() + 2)[kMagic.size()]);
  if (version < 1 || version > 3)
    throw Error("the .npy file has format " + std::to_string(version) + "; only 1 to 3 are known");
  uint32_t headerBytes = 0;
  const std::string_view length = takeBytes(bytes, version == 1 ? 2 : 4);
  std::memcpy(&headerBytes, length.data(), length.size());
  NpyArray header = HeaderParser(takeBytes(bytes, headerBytes)).parse();

  if (const size_t needed = byteCount(header.dtype, header.shape); needed != bytes.size())
    throw Error("the .npy file has " + std::to_string(bytes.size()) + " bytes of data, but " +
                describe(header.dtype, header.shape) + " takes " + std::to_string(needed));
  header.bytes = bytes;
  return header;
}

std::string npyHeader(const TensorType &type) {
  if (isByteFloat(type.dtype))
    throw Error("a .npy file can't hold " + std::string(nameOf(type.dtype)) +
                "; write a .safetensors file");
  std::string header = std::string("{'descr': '") + (bytesOf(type.dtype) == 1 ? "|" : "<") +
                       std::string(kCodes[static_cast<size_t>(type.dtype)]) +
                       "', 'fortran_order': False, 'shape': (";
  for (const int64_t size : type.shape)
    header += std::to_string(size) + ",";
  header += "), }";
  // Spaces and a newline bring the data to a multiple of 64 bytes.
  const size_t used = kMagic.size() + 4 + header.size() + 1;
  header += std::string(-used % 64, ' ') + "\n";
  const std::string versionAndLength = {1, 0, static_cast<char>(header.size() & 0xff),
                                        static_cast<char>(header.size() >> 8)};
  return std::string(kMagic) + versionAndLength + header;
}

} // namespace solder::files
