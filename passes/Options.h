#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace solder {

/// Settings that change the generated code. Holds no LLVM type, so every layer may include it.
struct CompileOptions {
  /// Off: each op is a kernel of its own.
  bool fusion = true;
  /// When the elementwise block after a reduction joins its kernel.
  enum class WriteBlock : uint8_t { always, notLastAxis, never };
  WriteBlock writeBlock = WriteBlock::always;
  /// A row's result has the same bits whatever the other rows and their number.
  bool batchInvariant = false;
  /// A large product on a GPU may round its f32 factors to TF32, which has 11 digits.
  bool tf32 = false;

  /// Off: a reduction's axis is never split among blocks through global memory.
  bool crossBlock = true;
  bool mergeCopies = true;
  /// Derive one-pass forms of dependent reductions.
  bool onePass = true;
  /// How warps that share an output tile combine their parts.
  enum class WarpSharing : uint8_t { automatic, cyclic, slots };
  WarpSharing warpSharing = WarpSharing::automatic;
  /// From sm_90 on, a kernel starts and fetches its weights while the one before it still runs.
  bool dependentLaunch = true;

  /// Schedules that replace the heuristics' choice, by tuning key; the key "*" matches every
  /// fusion. What a fusion can't honour is adjusted. The schedule "unfused" splits a reduce fusion
  /// into a fused read, a plain reduction and a fused write.
  std::map<std::string, std::string> schedules;
  /// PTX says which source line each instruction is from, and launches have labels for profilers.
  bool lineInfo = false;
  /// Run the IR verifier after every pass.
  bool verify = false;
};

/// How many sizes a plan should serve. Exact schedules are the fastest, but a program that has met
/// many sizes will meet more, and independent ones would multiply its plans.
enum class Reach : uint8_t {
  exact,
  /// Nothing that saves only microseconds on small sizes is worth a guard.
  wide,
  /// Nor is a row's length, or an alignment.
  widest,
};

/// What became of one kernel, for `solder explain` and the autotuner.
struct KernelReport {
  std::string name;
  std::string space;                   ///< Its iteration space, as "rows x columns".
  std::string schedule;                ///< In the form that `CompileOptions::schedules` takes.
  std::string tuningKey;               ///< Empty where there is nothing to tune.
  std::vector<std::string> candidates; ///< Schedules worth timing, the heuristics' first.
  std::vector<std::string> mechanisms; ///< Such as "cross-block reduction (last block)".
  std::vector<std::string> endings;    ///< Why its fusion grew no further.
  std::vector<int> nodes;              ///< The trace nodes that it computes.
  int64_t bytesRead = 0, bytesWritten = 0;
  int64_t nanoseconds = 0; ///< The cost model's estimate.
};

} // namespace solder
