#include "compiler/api/Reads.h"

#include "compiler/api/Handle.h"

#include <algorithm>
#include <bit>
#include <map>

namespace solder::detail {

/// Recording only adds to a list. The next write sorts that into an index, so that it and later
/// writes never look at reads of other memory.
class ReadList {
public:
  static ReadList &instance() {
    static auto *list = new ReadList;
    return *list;
  }

  runtime::Mutex mutex;

  /// Needs no lock.
  bool isEmpty() const { return count.load(std::memory_order_relaxed) == 0; }

  void add(Read &read) {
    push(read, unsorted);
    read.isIndexed = false;
    count.store(count.load(std::memory_order_relaxed) + 1, std::memory_order_relaxed);
  }

  void remove(Read &read) {
    unlink(read);
    if (read.isIndexed && !read.next)
      if (auto entry = index.find(keyOf(read)); !entry->second)
        index.erase(entry);
    count.store(count.load(std::memory_order_relaxed) - 1, std::memory_order_relaxed);
  }

  template <typename Visit> void forEachIn(const Stored &target, const Visit &visit) {
    while (Read *read = unsorted) {
      Read *&head = index[keyOf(*read)];
      unlink(*read);
      push(*read, head);
      read->isIndexed = true;
    }
    Extent written = target.extent();
    for (auto entry = index.begin(); entry != index.end();) {
      int bits = entry->first.first;
      uintptr_t earliest = written.begin - std::min(written.begin, uintptr_t(1) << bits);
      for (entry = index.lower_bound({bits, {earliest, 0}});
           entry != index.end() && entry->first < Key{bits, {written.end, 0}}; ++entry)
        for (Read *read = entry->first.second.meets(written) ? entry->second : nullptr; read;
             read = read->next)
          visit(*read);
      entry = index.lower_bound({bits + 1, {}});
    }
  }

private:
  /// The bits in an extent's length, which bound how far before a write it can start.
  using Key = std::pair<int, Extent>;

  static Key keyOf(const Read &read) {
    Extent extent = read.stored->extent();
    return {std::bit_width(extent.bytes()), extent};
  }

  static void push(Read &read, Read *&head) {
    read.link = &head;
    read.next = std::exchange(head, &read);
    if (read.next)
      read.next->link = &read.next;
  }

  static void unlink(Read &read) {
    *read.link = read.next;
    if (read.next)
      read.next->link = read.link;
  }

  std::atomic<size_t> count = 0;
  Read *unsorted = nullptr;
  std::map<Key, Read *> index;
};

// A source is always dropped after the lock is, since that may run the user's code.

Read::Read(StoredRef stored, std::weak_ptr<Value> value)
    : stored(std::move(stored)), value(std::move(value)) {
  std::lock_guard lock(ReadList::instance().mutex);
  ReadList::instance().add(*this);
}

Read::~Read() {
  std::lock_guard lock(ReadList::instance().mutex);
  ReadList::instance().remove(*this);
}

StoredRef Read::source() const {
  std::lock_guard lock(ReadList::instance().mutex);
  return stored;
}

StoredRef Read::redirect(StoredRef source) {
  ReadList &list = ReadList::instance();
  std::lock_guard lock(list.mutex);
  list.remove(*this);
  stored.swap(source);
  list.add(*this);
  return source;
}

std::vector<std::shared_ptr<Value>> Read::of(Tensors written) {
  ReadList &list = ReadList::instance();
  if (list.isEmpty())
    return {};
  std::vector<std::weak_ptr<Value>> found;
  {
    std::lock_guard lock(list.mutex);
    for (const Tensor &tensor : written) {
      const Stored &target = *Access::handle(tensor)->stored();
      list.forEachIn(target, [&](const Read &read) {
        if (sharesMemory(*target.device, *read.stored->device))
          found.push_back(read.value);
      });
    }
  }
  std::vector<std::shared_ptr<Value>> values;
  for (const std::weak_ptr<Value> &weak : found)
    if (std::shared_ptr<Value> value = weak.lock()) // Else another thread is destroying it.
      values.push_back(std::move(value));
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

} // namespace solder::detail
