#pragma once

// The autotuner's results: one JSON file for each model of device.

#include "runtime/Target.h"

#include <map>
#include <memory>

namespace solder::jit {

struct Winner {
  std::string schedule; ///< Empty where the heuristics' own choice won.
  /// The whole program's time with it and with the heuristics' choice, when it was tuned.
  double microseconds = 0, defaultMicroseconds = 0;
};

struct Winners {
  std::map<std::string, Winner> byKey;
  /// Changes with the schedules, for cache keys. Empty if none replaces the heuristics'.
  std::string digest;
};

/// Whether SOLDER_TUNING_DIR is set. Trouble with the file is then an error. In the cache folder it
/// only costs time.
bool hasNamedTuningFolder();

/// In SOLDER_TUNING_DIR, else in the cache folder's "tuning". Empty if there is neither.
std::string winnersPath(const runtime::Target &target);

/// The file's winners, which are read once, and those that this process has added.
std::shared_ptr<const Winners> winnersFor(const runtime::Target &target);

/// Adds a winner for this process, and to the file along with what other processes have added.
/// A file that can't be understood is left alone.
void addWinner(const runtime::Target &target, const std::string &key, const Winner &winner);

} // namespace solder::jit
