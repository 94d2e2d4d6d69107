#include "compiler/jit/DiskCache.h"
#include "runtime/file/Archive.h"
#include "runtime/file/Files.h"
#include "runtime/file/PlanChecks.h"

#include <solder/error.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include <dirent.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <unistd.h>

namespace solder {

template <typename Archive> void fields(Archive &archive, KernelReport &report) {
  // Naming every field makes a new one an error here.
  auto &[name, space, schedule, tuningKey, candidates, mechanisms, endings, nodes, bytesRead,
         bytesWritten, nanoseconds] = report;
  archive(name, space, schedule, tuningKey, candidates, mechanisms, endings, nodes, bytesRead,
          bytesWritten, nanoseconds);
}

namespace jit {
namespace {

/// Entries are keyed by the build, so their layout may change without a new version.
constexpr std::string_view kMagic = "SOLDCACH";
constexpr uint32_t kVersion = 1;
constexpr int kShards = 16;
constexpr int64_t kDefaultMegabytes = 512;
/// A miss reads all of its family's entries.
constexpr size_t kMaxFamilyEntries = 64;

std::string environment(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

int64_t capFromEnvironment() {
  std::string text = environment("SOLDER_CACHE_MAX_MB");
  uint32_t megabytes = kDefaultMegabytes;
  auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), megabytes);
  if (!text.empty() && (error != std::errc() || *end != '\0'))
    throw Error("SOLDER_CACHE_MAX_MB must be a whole number of megabytes, not '" + text + "'");
  return int64_t(megabytes) << 20;
}

std::string hexHashOf(std::string_view bytes) {
  std::string digits;
  for (uint64_t hash = runtime::checksumOf(bytes); digits.size() < 16; hash >>= 4)
    digits += "0123456789abcdef"[(hash ^ hash >> 32) & 15];
  return digits;
}

std::string buildIdIn(const char *notes, size_t bytes) {
  auto padded = [](size_t size) { return (size + 3) / 4 * 4; };
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= bytes;) {
    ElfW(Nhdr) note;
    std::memcpy(&note, notes + at, sizeof note);
    size_t value = at + sizeof note + padded(note.n_namesz);
    at = value + padded(note.n_descsz);
    if (note.n_type == NT_GNU_BUILD_ID && at <= bytes)
      return {notes + value, note.n_descsz};
  }
  return "";
}

/// The linker's hash of the binary that holds this code, and so the compiler. Empty without one.
std::string findBuildId() {
  auto visit = [](dl_phdr_info *object, size_t /*size*/, void *result) {
    uintptr_t here = reinterpret_cast<uintptr_t>(&findBuildId) - object->dlpi_addr;
    std::span segments(object->dlpi_phdr, object->dlpi_phnum);
    if (std::ranges::none_of(segments, [&](const ElfW(Phdr) & segment) {
          return segment.p_type == PT_LOAD && here - segment.p_vaddr < segment.p_memsz;
        }))
      return 0;
    for (const ElfW(Phdr) &segment : segments)
      if (segment.p_type == PT_NOTE)
        *static_cast<std::string *>(result) += buildIdIn(
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            reinterpret_cast<const char *>(object->dlpi_addr + segment.p_vaddr), segment.p_memsz);
    return 1;
  };
  std::string id;
  dl_iterate_phdr(visit, &id);
  return id;
}

/// The sorted names that start with `prefix`.
std::vector<std::string> namesIn(const std::string &folder, std::string_view prefix) {
  std::vector<std::string> names;
  std::unique_ptr<DIR, int (*)(DIR *)> listing(opendir(folder.c_str()), closedir);
  while (const dirent *entry = listing ? readdir(listing.get()) : nullptr)
    if (std::string_view(entry->d_name).starts_with(prefix))
      names.emplace_back(entry->d_name);
  std::ranges::sort(names);
  return names;
}

} // namespace

std::string cacheFolder() {
  for (auto [variable, suffix] : {std::pair{"SOLDER_CACHE_DIR", ""},
                                  {"XDG_CACHE_HOME", "/solder"},
                                  {"HOME", "/.cache/solder"}})
    if (std::string folder = environment(variable); !folder.empty())
      return folder + suffix;
  return "";
}

DiskCache::DiskCache(const std::string &familyKey)
    : DiskCache(familyKey, cacheFolder(), capFromEnvironment(), findBuildId()) {}

DiskCache::DiskCache(const std::string &familyKey, const std::string &folder, int64_t maxBytes,
                     const std::string &build)
    : key(runtime::Writer()(build, familyKey).bytes), prefix(hexHashOf(key) + "-"),
      maxShardBytes(maxBytes / kShards) {
  if (!folder.empty() && !build.empty() && maxBytes > 0)
    shard = folder + "/plans/" + prefix[0] + "/";
}

void DiskCache::search(const std::function<bool(codegen::Result &)> &take) const {
  for (const std::string &name : namesIn(shard, prefix)) {
    if (!name.ends_with(".entry"))
      continue;
    std::string path = shard + name;
    try {
      std::string bytes = runtime::readFile(path, maxShardBytes), storedKey;
      runtime::Reader reader(runtime::unseal(kMagic, kVersion, bytes));
      if (reader(storedKey); storedKey != key)
        continue;
      codegen::Result result;
      reader(result.plan, result.kernels).expectEnd();
      runtime::validate(result.plan);
      if (take(result)) {
        utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
        return;
      }
    } catch (const Error &) {
      unlink(path.c_str());
    }
  }
}

void DiskCache::store(const runtime::Plan &plan, const std::vector<KernelReport> &kernels) const {
  if (shard.empty())
    return;
  std::string bytes = runtime::seal(kMagic, kVersion, runtime::Writer()(key, plan, kernels).bytes);
  if (int64_t(bytes.size()) > maxShardBytes)
    return;
  runtime::createFolder(shard);
  try {
    runtime::replaceFile(shard + prefix + hexHashOf(bytes) + ".entry", bytes);
  } catch (const Error &) { // NOLINT(bugprone-empty-catch): read-only or full; the plan still runs.
  }
  trim();
}

void DiskCache::trim() const {
  struct File {
    std::pair<int64_t, int64_t> time;
    int64_t bytes;
    std::string name;
  };
  std::vector<File> files;
  for (std::string &name : namesIn(shard, prefix.substr(0, 1))) {
    // A ".tmp" is being written, or was left by a process that died.
    struct stat status = {};
    if ((name.ends_with(".entry") || name.ends_with(".tmp")) &&
        stat((shard + name).c_str(), &status) == 0)
      files.push_back(
          {{status.st_mtim.tv_sec, status.st_mtim.tv_nsec}, status.st_size, std::move(name)});
  }
  std::ranges::sort(files, std::greater(), &File::time);
  int64_t bytes = 0;
  size_t relatives = 0;
  for (const File &file : files) {
    bool isOneTooMany = file.name.starts_with(prefix) && ++relatives > kMaxFamilyEntries;
    if (isOneTooMany || (bytes += file.bytes) > maxShardBytes)
      unlink((shard + file.name).c_str());
  }
}

} // namespace jit
} // namespace solder
