#pragma once

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <vector>

namespace solder {

/// The items of a small cache, in the order in which they came, and when each was last used. A
/// search takes them in that order, so that it keeps finding the same one. Not thread-safe.
template <typename Item> class RecentList {
public:
  /// The first item that `matches`, which counts as its use; or null.
  template <typename Matches> Item *use(const Matches &matches) {
    for (Entry &entry : entries) {
      if (matches(entry.item)) {
        entry.lastUse = ++clock;
        return &entry.item;
      }
    }
    return nullptr;
  }

  Item &add(Item item) { return entries.emplace_back(Entry{std::move(item), ++clock}).item; }

  /// Removes the item that has gone unused for longest among those that `mayGo`, of which there
  /// must be one. The caller can then drop it after unlocking.
  template <typename MayGo> Item takeIdlest(const MayGo &mayGo) {
    auto idlest = std::ranges::min_element(entries, {}, [&](const Entry &entry) {
      return std::pair(!mayGo(entry.item), entry.lastUse);
    });
    Item item = std::move(idlest->item);
    entries.erase(idlest);
    return item;
  }
  Item takeIdlest() {
    return takeIdlest([](const Item &) { return true; });
  }

  template <typename Matches> void removeIf(const Matches &matches) {
    std::erase_if(entries, [&](const Entry &entry) { return matches(entry.item); });
  }

  auto items() const { return std::views::transform(entries, &Entry::item); }
  size_t size() const { return entries.size(); }

private:
  struct Entry {
    Item item;
    uint64_t lastUse;
  };

  std::vector<Entry> entries;
  uint64_t clock = 0;
};

} // namespace solder
