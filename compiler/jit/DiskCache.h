#pragma once

#include "compiler/codegen/Compile.h"

namespace solder::jit {

/// SOLDER_CACHE_DIR, else the user's cache folder for Solder. Empty if there is none.
std::string cacheFolder();

/// One family's plans on disk, shared between processes. It only ever saves time: a folder that
/// can't be read or written, or a damaged entry, is a miss.
class DiskCache {
public:
  /// With the folder and the size cap that the environment gives, for the running build.
  explicit DiskCache(const std::string &familyKey);
  DiskCache(const std::string &familyKey, const std::string &folder, int64_t maxBytes,
            const std::string &build);

  /// Offers each stored result to `take` until it gives true. An entry for which it throws `Error`
  /// is removed.
  void search(const std::function<bool(codegen::Result &)> &take) const;
  /// Stores a plan, and removes the entries unused for longest if the cache is over its cap.
  void store(const runtime::Plan &plan, const std::vector<KernelReport> &kernels) const;

private:
  void trim() const;

  std::string key, prefix;
  /// The part of the cache that holds this family, or empty. Each has its share of the cap, so that
  /// a lookup or a store only lists a small folder.
  std::string shard;
  int64_t maxShardBytes;
};

} // namespace solder::jit
