#include "runtime/host/Features.h"

#include <solder/error.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace solder::runtime::host {
namespace {

enum class Level : uint8_t { sse2, avx2, avx512 };

struct Feature {
  std::string_view name;
  Level level;
  bool isPresent;
};

const std::vector<Feature> &knownFeatures() {
#define SOLDER_FEATURE(name, level) Feature{name, Level::level, __builtin_cpu_supports(name) != 0}
  static const auto &features = *new std::vector<Feature>{
#ifdef __x86_64__
      SOLDER_FEATURE("sse2", sse2),         SOLDER_FEATURE("sse4.2", avx2),
      SOLDER_FEATURE("popcnt", avx2),       SOLDER_FEATURE("avx", avx2),
      SOLDER_FEATURE("avx2", avx2),         SOLDER_FEATURE("fma", avx2),
      SOLDER_FEATURE("f16c", avx2),         SOLDER_FEATURE("bmi", avx2),
      SOLDER_FEATURE("bmi2", avx2),         SOLDER_FEATURE("avx512f", avx512),
      SOLDER_FEATURE("avx512bw", avx512),   SOLDER_FEATURE("avx512dq", avx512),
      SOLDER_FEATURE("avx512vl", avx512),   SOLDER_FEATURE("avx512vbmi", avx512),
      SOLDER_FEATURE("avx512bf16", avx512),
#endif
  };
#undef SOLDER_FEATURE
  return features;
}

Level allowedLevel() {
  const char *setting = std::getenv("SOLDER_CPU_ISA"); // NOLINT(concurrency-mt-unsafe)
  const std::string name = setting ? setting : "";
  if (name.empty() || name == "avx512")
    return Level::avx512;
  if (name == "avx2")
    return Level::avx2;
  if (name == "sse2")
    return Level::sse2;
  throw Error("SOLDER_CPU_ISA is '" + name + "'; it must be sse2, avx2 or avx512");
}

/// The names in a list such as "+avx2,+fma".
std::vector<std::string_view> namesIn(std::string_view features) {
  std::vector<std::string_view> names;
  while (!features.empty()) {
    const std::string_view item = features.substr(0, features.find(','));
    features.remove_prefix(std::min(item.size() + 1, features.size()));
    if (item.starts_with('+'))
      names.push_back(item.substr(1));
  }
  return names;
}

} // namespace

std::string detectFeatures() {
  const Level allowed = allowedLevel();
  std::string list;
  for (const Feature &feature : knownFeatures())
    if (feature.isPresent && feature.level <= allowed)
      list.append(list.empty() ? "+" : ",+").append(feature.name);
  return list;
}

std::string firstMissingFeature(std::string_view features) {
  for (const std::string_view name : namesIn(features)) {
    const auto provides = [&](const Feature &known) {
      return known.isPresent && known.name == name;
    };
    if (std::ranges::none_of(knownFeatures(), provides))
      return std::string(name);
  }
  return {};
}

bool hasFeature(std::string_view features, std::string_view name) {
  return std::ranges::count(namesIn(features), name) != 0;
}

} // namespace solder::runtime::host
