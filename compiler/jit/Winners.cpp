#include "compiler/jit/Winners.h"
#include "compiler/jit/DiskCache.h"
#include "compiler/trace/JsonDocument.h"
#include "runtime/Device.h"
#include "runtime/Mutex.h"
#include "runtime/file/Archive.h"
#include "runtime/file/Files.h"

#include <solder/error.h>

#include <cmath>

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

namespace solder::jit {
namespace {

using Json = nlohmann::ordered_json;
using ByKey = std::map<std::string, Winner>;
constexpr int kVersion = 1;
/// Room for a quarter of a million winners.
constexpr size_t kMaxFileBytes = size_t(64) << 20;

const char *namedFolder() {
  const char *folder = std::getenv("SOLDER_TUNING_DIR");
  return folder && *folder ? folder : nullptr;
}

std::string fileNameOf(const runtime::Target &target) {
  std::string name = std::string(runtime::nameOf(target.kind)) + "-";
  for (char c : target.model.substr(0, 128))
    name += std::isalnum(static_cast<unsigned char>(c)) ? c : '_';
  return name + ".json";
}

ByKey read(const std::string &path) {
  if (access(path.c_str(), F_OK) != 0)
    return {};
  std::string text = runtime::readFile(path, kMaxFileBytes);
  std::string refusal = "cannot read the tuning file " + path + ": ";
  const trace::JsonDocument document(text, refusal + "it", trace::JsonDocument::Losses::accept);
  try {
    const nlohmann::json &file = document.root();
    if (file.at("version") != kVersion)
      throw Error(refusal + "this Solder reads only version " + std::to_string(kVersion));
    ByKey winners;
    for (const auto &[key, entry] :
         file.at("winners").get_ref<const nlohmann::json::object_t &>()) {
      const nlohmann::json &schedule = entry.at("schedule");
      winners[key] = {schedule.is_null() ? "" : schedule.get<std::string>(), entry.value("us", 0.0),
                      entry.value("default_us", 0.0)};
    }
    return winners;
  } catch (const Json::exception &error) {
    throw Error(refusal + error.what());
  }
}

void write(const std::string &path, const runtime::Target &target, const ByKey &winners) {
  auto rounded = [](double microseconds) { return std::round(microseconds * 100) / 100; };
  Json file = {{"version", kVersion}, {"model", target.model}, {"winners", Json::object()}};
  for (const auto &[key, winner] : winners)
    file["winners"][key] = {{"schedule", winner.schedule.empty() ? Json() : Json(winner.schedule)},
                            {"us", rounded(winner.microseconds)},
                            {"default_us", rounded(winner.defaultMicroseconds)}};
  runtime::replaceFile(path, file.dump(2, ' ', false, Json::error_handler_t::replace) + "\n");
}

std::shared_ptr<const Winners> snapshotOf(ByKey byKey) {
  runtime::Writer writer;
  for (const auto &[key, winner] : byKey)
    if (!winner.schedule.empty())
      writer(key, winner.schedule);
  std::string digest =
      writer.bytes.empty() ? "" : std::to_string(runtime::checksumOf(writer.bytes));
  return std::make_shared<Winners>(Winners{std::move(byKey), std::move(digest)});
}

/// Keeps other processes from changing a folder's files between a read and a write.
class FolderLock {
public:
  explicit FolderLock(const std::string &folder) {
    runtime::createFolder(folder);
    file = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (file >= 0)
      flock(file, LOCK_EX);
  }
  FolderLock(const FolderLock &) = delete;
  FolderLock &operator=(const FolderLock &) = delete;
  ~FolderLock() {
    if (file >= 0)
      close(file);
  }

private:
  int file;
};

struct Store {
  runtime::Mutex mutex;
  /// By path, or by file name where there is no folder.
  std::map<std::string, std::shared_ptr<const Winners>> snapshots;
};

Store &store() {
  static auto *instance = new Store;
  return *instance;
}

std::string slotOf(const runtime::Target &target) {
  std::string path = winnersPath(target);
  return path.empty() ? fileNameOf(target) : path;
}

} // namespace

bool hasNamedTuningFolder() { return namedFolder() != nullptr; }

std::string winnersPath(const runtime::Target &target) {
  if (const char *folder = namedFolder())
    return folder + ("/" + fileNameOf(target));
  std::string cache = cacheFolder();
  return cache.empty() ? "" : cache + "/tuning/" + fileNameOf(target);
}

std::shared_ptr<const Winners> winnersFor(const runtime::Target &target) {
  std::lock_guard lock(store().mutex);
  std::shared_ptr<const Winners> &snapshot = store().snapshots[slotOf(target)];
  try {
    if (!snapshot)
      snapshot = snapshotOf(read(winnersPath(target)));
  } catch (const Error &) {
    if (hasNamedTuningFolder())
      throw;
    snapshot = snapshotOf({});
  }
  return snapshot;
}

void addWinner(const runtime::Target &target, const std::string &key, const Winner &winner) {
  winnersFor(target);
  std::lock_guard lock(store().mutex);
  std::shared_ptr<const Winners> &snapshot = store().snapshots[slotOf(target)];
  ByKey known = snapshot->byKey;
  known[key] = winner;
  snapshot = snapshotOf(std::move(known));

  std::string path = winnersPath(target);
  if (path.empty())
    return;
  FolderLock folderLock(path.substr(0, path.rfind('/')));
  try {
    ByKey stored = read(path);
    stored[key] = winner;
    write(path, target, stored);
  } catch (const Error &) {
    if (hasNamedTuningFolder())
      throw;
  }
}

} // namespace solder::jit
