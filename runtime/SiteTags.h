#pragma once

// A kernel says which op met a bad index by a small number. The process keeps each number's text,
// since the report may come after the program is gone.

#include <cstdint>
#include <functional>
#include <map>
#include <string>

namespace solder::runtime {

/// One program's tags.
class SiteTags {
public:
  SiteTags() = default;
  SiteTags(const SiteTags &) = delete;
  SiteTags &operator=(const SiteTags &) = delete;
  /// The texts stay until a few thousand later ones have also lost their programs.
  ~SiteTags();

  /// `describe` is asked the first time.
  uint32_t tagOf(int node, const std::function<std::string()> &describe);
  /// Empty for one that is unknown.
  static std::string textOf(uint32_t tag);

private:
  std::map<int, uint32_t> tags;
};

} // namespace solder::runtime
