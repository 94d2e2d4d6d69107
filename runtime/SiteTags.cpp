#include "runtime/SiteTags.h"
#include "runtime/FaultRecord.h"
#include "runtime/Mutex.h"

#include <deque>
#include <mutex>
#include <unordered_map>

namespace solder::runtime {
namespace {

constexpr uint32_t kTags = 1U << FaultRecord::kTagBits;
constexpr size_t kMostRetired = 4096;

struct Registry {
  static Registry &instance() {
    static auto *registry = new Registry;
    return *registry;
  }

  /// Tags go round, so that one comes again as late as it can.
  uint32_t add(std::string text) {
    if (texts.size() >= kTags / 2)
      return FaultRecord::kNoSite;
    do
      last = (last + 1) % kTags;
    while (last <= FaultRecord::kNoSite || texts.contains(last));
    texts.emplace(last, std::move(text));
    return last;
  }

  /// Also guards each program's own tags.
  Mutex mutex;
  std::unordered_map<uint32_t, std::string> texts;
  std::deque<uint32_t> retired;
  uint32_t last = 0;
};

} // namespace

SiteTags::~SiteTags() {
  if (tags.empty())
    return;
  Registry &registry = Registry::instance();
  std::lock_guard lock(registry.mutex);
  for (const auto &[node, tag] : tags)
    registry.retired.push_back(tag);
  for (; registry.retired.size() > kMostRetired; registry.retired.pop_front())
    registry.texts.erase(registry.retired.front());
}

uint32_t SiteTags::tagOf(int node, const std::function<std::string()> &describe) {
  Registry &registry = Registry::instance();
  std::lock_guard lock(registry.mutex);
  const auto known = tags.find(node);
  return known != tags.end() ? known->second : tags[node] = registry.add(describe());
}

std::string SiteTags::textOf(uint32_t tag) {
  Registry &registry = Registry::instance();
  std::lock_guard lock(registry.mutex);
  const auto found = registry.texts.find(tag);
  return found == registry.texts.end() ? "" : found->second;
}

} // namespace solder::runtime
