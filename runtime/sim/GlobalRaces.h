#pragma once

#include "runtime/Device.h"

#include <map>

namespace solder::runtime::sim {

/// Finds the ordinary accesses of one launch to global memory that race between two clusters.
///
/// A cluster's time is cut into epochs by its atomic operations that release. An access comes
/// before another cluster's if its epoch was released at an address that the other has acquired.
class GlobalRaces {
public:
  /// How far each cluster had come when it last released at one address.
  using Clock = std::map<int64_t, int>;
  struct Visitor {
    int64_t cluster = 0;
    int epoch = 0;
    std::vector<const Clock *> acquired;
  };

  /// Throws `Error` if there is no memory to watch the writable `regions`.
  explicit GlobalRaces(std::span<const Region> regions);

  /// Records an access. Gives the cluster whose earlier access it races with, or -1.
  int64_t touch(const Visitor &visitor, const char *address, int64_t width, bool isStore);
  /// Records a store or a read-only load. True if the launch has now made both to one byte.
  bool breaksPromise(const char *address, int64_t width, bool isStore);
  void synchronize(Visitor &visitor, const void *address);

private:
  /// Zeros stand for no access.
  struct Touch {
    uint32_t clusterPlusOne, epoch;
  };
  struct History {
    Touch store, load;
    bool isWritten, isReadonly;
  };
  struct Watched {
    const char *begin, *end;
    /// For each byte. Its pages cost memory only once they are touched.
    std::shared_ptr<History> history;
  };

  /// Empty for memory that the launch can't write.
  std::span<History> historyOf(const char *address, int64_t width) const;

  std::vector<Watched> watched;
  std::map<const void *, Clock> clocks;
};

} // namespace solder::runtime::sim
