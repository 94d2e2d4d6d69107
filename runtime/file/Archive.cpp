#include "runtime/file/Archive.h"

#include <solder/error.h>

#include <bit>
#include <cstring>

namespace solder::runtime {
namespace {

static_assert(std::endian::native == std::endian::little);

template <typename T> std::string rawBytesOf(T value) {
  return {reinterpret_cast<const char *>(&value), sizeof value};
}

template <typename T> T takeRaw(std::string_view &bytes) {
  if (bytes.size() < sizeof(T))
    throw Error("it is cut short");
  T value;
  std::memcpy(&value, bytes.data(), sizeof value);
  bytes.remove_prefix(sizeof value);
  return value;
}

} // namespace

uint64_t checksumOf(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325; // FNV-1a
  for (char byte : bytes)
    hash = (hash ^ uint8_t(byte)) * 0x100000001b3;
  return hash;
}

void Writer::write(int64_t value) {
  uint64_t zigzag = uint64_t(value) << 1 ^ uint64_t(value >> 63);
  for (; zigzag >= 0x80; zigzag >>= 7)
    bytes += char(zigzag | 0x80);
  bytes += char(zigzag);
}

void Writer::write(const std::string &text) {
  write(int64_t(text.size()));
  bytes += text;
}

void Writer::write(const Formula &formula) {
  if (formula.isConstant())
    (*this)(false, formula.constantTerm());
  else
    (*this)(true, formula.serialize());
}

int64_t Reader::number(int64_t low, int64_t high) {
  uint64_t zigzag = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    auto byte = takeRaw<uint8_t>(rest);
    zigzag |= uint64_t(byte & 0x7f) << shift;
    if (byte >= 0x80)
      continue;
    int64_t value = int64_t(zigzag >> 1) ^ -int64_t(zigzag & 1);
    if (value >= low && value <= high)
      return value;
    break;
  }
  throw Error("a number in it is out of range");
}

size_t Reader::length() {
  size_t count = number(0, INT64_MAX);
  if (count > rest.size())
    throw Error("it is cut short");
  return count;
}

void Reader::read(std::string &text) {
  size_t size = length();
  text = rest.substr(0, size);
  rest.remove_prefix(size);
}

void Reader::read(Formula &formula) {
  if (number(0, 1) == 0) {
    formula = number(INT64_MIN, INT64_MAX);
    return;
  }
  std::string text;
  read(text);
  std::optional<Formula> parsed = Formula::parse(text);
  if (!parsed)
    throw Error("a formula in it is malformed");
  formula = *parsed;
}

void Reader::Fields::advance() {
  if (reader.structs == Structs::positional)
    return;
  next = reader.number(0, INT32_MAX);
  if (next != 0 && next <= number)
    throw Error("its fields are out of order");
}

void Reader::Fields::expectEnd() const {
  if (next != 0)
    refuseUnknown("a field");
}

void Reader::refuseUnknown(const std::string &what) {
  throw Error("it has " + what + " that this Solder doesn't know, so it needs a later release");
}

void Reader::expectEnd() const {
  if (!rest.empty())
    throw Error("it has bytes past its end");
}

std::string seal(std::string_view magic, uint32_t version, std::string_view payload) {
  std::string bytes = std::string(magic) + rawBytesOf(version) + rawBytesOf(checksumOf(payload));
  return bytes += payload;
}

std::string_view unseal(std::string_view magic, uint32_t newestVersion, std::string_view bytes) {
  if (!bytes.starts_with(magic))
    throw Error("it doesn't start with " + std::string(magic));
  bytes.remove_prefix(magic.size());
  if (auto version = takeRaw<uint32_t>(bytes); version == 0 || version > newestVersion)
    throw Error("it has version " + std::to_string(version) + ", and this Solder reads up to " +
                std::to_string(newestVersion));
  if (auto expected = takeRaw<uint64_t>(bytes); expected != checksumOf(bytes))
    throw Error("it is damaged or cut short (its checksum is wrong)");
  return bytes;
}

uint32_t versionOf(std::string_view bytes) {
  constexpr size_t kMagicBytes = 8;
  bytes.remove_prefix(kMagicBytes);
  return takeRaw<uint32_t>(bytes);
}

} // namespace solder::runtime
