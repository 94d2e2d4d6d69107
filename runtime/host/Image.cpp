// The stored form, version 1. Numbers are little-endian u32, and a string is its length and bytes.
//
//   "SOLDERHI" version machine checksum(u64, of all that follows)
//   features stackBytes importCount name... entryCount (name offset)... code

#include "runtime/host/Image.h"

#include "runtime/host/Features.h"
#include "runtime/host/Imports.h"

#include <solder/error.h>

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>

namespace solder::runtime::host {
namespace {

constexpr std::string_view kMagic = "SOLDERHI";
constexpr uint32_t kVersion = 1;
#ifdef __x86_64__
constexpr uint32_t kMachine = 62; // ELF's numbers.
#else
constexpr uint32_t kMachine = 0;
#endif
constexpr uint32_t kMaxStackBytes = 64 << 20;

[[noreturn]] void refuse(const std::string &why) { throw Error("host image: " + why); }

/// FNV-1a.
uint64_t checksum(std::string_view bytes) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char byte : bytes)
    hash = (hash ^ static_cast<uint8_t>(byte)) * 0x100000001b3;
  return hash;
}

template <typename Number> void putNumber(std::string &out, Number value) {
  out.append(reinterpret_cast<const char *>(&value), sizeof value);
}

void putString(std::string &out, std::string_view text) {
  putNumber<uint32_t>(out, text.size());
  out.append(text);
}

struct Reader {
  std::string_view rest;

  std::string_view bytes(size_t count) {
    if (count > rest.size())
      refuse("it is cut short");
    const std::string_view taken = rest.substr(0, count);
    rest.remove_prefix(count);
    return taken;
  }
  template <typename Number = uint32_t> Number number() {
    Number value{};
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }
  std::string string() { return std::string(bytes(number())); }
};

void readHeader(Reader &reader) {
  if (reader.bytes(kMagic.size()) != kMagic)
    refuse("it does not begin as one");
  if (const uint32_t version = reader.number(); version != kVersion)
    refuse("it has version " + std::to_string(version) + ", and this Solder reads version " +
           std::to_string(kVersion));
  if (reader.number() != kMachine)
    refuse("it was compiled for another kind of processor");
  const auto expected = reader.number<uint64_t>();
  if (checksum(reader.rest) != expected)
    refuse("it is damaged: its checksum is wrong");
}

const void *resolve(const std::string &name, std::span<const Import> deviceImports) {
  for (const std::span<const Import> table : {deviceImports, standardImports()})
    if (const auto found = std::ranges::find(table, name, &Import::name); found != table.end())
      return found->address;
  refuse("it calls '" + name + "', which this device does not provide");
}

std::string lastSystemError() { return std::generic_category().message(errno); }

} // namespace

std::string Image::encode() const {
  std::string body;
  putString(body, features);
  putNumber(body, stackBytes);
  putNumber<uint32_t>(body, imports.size());
  for (const std::string &name : imports)
    putString(body, name);
  putNumber<uint32_t>(body, entries.size());
  for (const Entry &entry : entries) {
    putString(body, entry.name);
    putNumber(body, entry.offset);
  }
  putString(body, code);

  std::string header(kMagic);
  putNumber(header, kVersion);
  putNumber(header, kMachine);
  putNumber(header, checksum(body));
  return header + body;
}

Image Image::decode(std::string_view bytes) {
  Reader reader{bytes};
  readHeader(reader);
  Image image;
  image.features = reader.string();
  image.stackBytes = reader.number();
  for (uint32_t left = reader.number(); left > 0; --left)
    image.imports.push_back(reader.string());
  for (uint32_t left = reader.number(); left > 0; --left)
    image.entries.push_back({reader.string(), reader.number()});
  image.code = reader.string();

  const size_t slotBytes = image.imports.size() * sizeof(void *);
  if (!reader.rest.empty())
    refuse("bytes follow its end");
  if (slotBytes > image.code.size())
    refuse("its imports lie outside its code");
  if (image.stackBytes > kMaxStackBytes)
    refuse("it asks for too much stack");
  for (const Entry &entry : image.entries)
    if (entry.offset < slotBytes || entry.offset >= image.code.size())
      refuse("the entry '" + entry.name + "' lies outside its code");
  return image;
}

LoadedImage::LoadedImage(std::string_view bytes, std::span<const Import> deviceImports) {
  Image image = Image::decode(bytes);
  if (const std::string missing = firstMissingFeature(image.features); !missing.empty())
    refuse("it needs " + missing + ", which this processor lacks; compile the program here");
  for (size_t i = 0; i < image.imports.size(); ++i) {
    const void *address = resolve(image.imports[i], deviceImports);
    std::memcpy(&image.code[i * sizeof address], static_cast<void *>(&address), sizeof address);
  }
  entries = std::move(image.entries);
  stack = image.stackBytes;
  size = std::max<size_t>(image.code.size(), 1);

  // The pages are never writable and executable at once.
  void *pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED)
    refuse("cannot map its code: " + lastSystemError());
  base = static_cast<char *>(pages);
  std::ranges::copy(image.code, base);
  if (mprotect(base, size, PROT_READ | PROT_EXEC) != 0) {
    const std::string why = lastSystemError();
    munmap(base, size);
    refuse("cannot make its code executable: " + why);
  }
  __builtin___clear_cache(base, base + size);
}

LoadedImage::~LoadedImage() { munmap(base, size); }

void *LoadedImage::entry(std::string_view name) const {
  const auto found = std::ranges::find(entries, name, &Image::Entry::name);
  if (found == entries.end())
    refuse("it has no entry '" + std::string(name) + "'");
  return base + found->offset;
}

std::span<const char> LoadedImage::codeOf(std::string_view name) const {
  const char *begin = static_cast<const char *>(entry(name)), *end = base + size;
  for (const Image::Entry &other : entries)
    if (base + other.offset > begin)
      end = std::min<const char *>(end, base + other.offset);
  return {begin, end};
}

} // namespace solder::runtime::host
