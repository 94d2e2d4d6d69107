#pragma once

#include "runtime/Signature.h"
#include "runtime/Target.h"

namespace solder::runtime {

/// Memory that the runtime provides for the length of a run, aligned to 256 bytes.
struct Workspace {
  Formula bytes;
  /// Counters: zero before the first run, and left fit for the next run by the kernels. They
  /// belong to Solder and to one stream, and are never part of a caller's workspace.
  bool isZeroed = false;
  /// The launches that use it. Workspaces with disjoint ranges may share memory, unless zeroed.
  int firstLaunch = 0, lastLaunch = 0;
};

/// One kernel parameter. Every parameter fills an 8-byte slot.
struct Argument {
  enum class Kind : uint8_t {
    input,     ///< The address of input `index`'s element at index 0.
    output,    ///< The same for output `index`.
    workspace, ///< The address of workspace `index`.
    errorFlag, ///< The address of a `FaultRecord`, for an index that is out of range.
    scalar,    ///< The bits of scalar input `index`, in its own dtype, zero-extended.
    size,      ///< The value of `size`, as an i64.
    site,      ///< The tag that stands for site `index` in a `FaultRecord`.
  };
  Kind kind = Kind::input;
  int index = 0;
  Formula size;
};

/// An array that a kernel loads in tiles of 128 bytes by `lines`, through a tensor map.
struct TileMap {
  static constexpr int kMostAxes = 5;

  /// Both are positions among the launch's arguments. From `numbers` on stand the array's offset in
  /// that buffer, its extents, and the strides of all axes but the first. All count elements.
  int buffer = 0, numbers = 0;
  int axes = 2, elementBytes = 2, lines = 1;
  /// Its elements are f32, which a load rounds to TF32.
  bool isTf32 = false;
};

struct Launch {
  /// Parameters may fill 32,764 bytes; before PTX 8.1, 4 KiB.
  static constexpr size_t kMostArguments = 4095, kMostArgumentsOfOldPtx = 512;

  int module = 0;    ///< Index into `Plan::modules`.
  std::string entry; ///< The kernel's name there.
  std::vector<Argument> arguments;
  /// The one-dimensional grid; on `cpu`, the number of tasks. With 0 the launch is skipped.
  Formula blocks;
  int threads = 1;
  int clusterBlocks = 1;   ///< Above 8 needs the non-portable opt-in.
  int64_t sharedBytes = 0; ///< Dynamic shared memory; on `cpu`, each task's scratch memory.
  bool isCooperative = false;
  /// It may start while the run's previous launch still runs, if that one has this too.
  bool mayOverlap = false;
  /// On `cpu`, how many threads it has work for. With 0, one for each task.
  int busyThreads = 0;
  /// What profilers are to call it. Empty without the option `line_info`.
  std::string label;
  /// On `cuda` these are the kernel's first parameters. It has none for their numbers, which are
  /// the last arguments.
  std::vector<TileMap> tileMaps;
};

/// An op that can meet an index out of range.
struct Site {
  int node = 0;
  std::string text; ///< Such as "take at model.py:12".
};

/// Compiled code: PTX or a cubin on `cuda`, and a host image elsewhere.
struct Module {
  enum class Format : uint8_t { ptx, cubin, hostImage };
  Format format = Format::ptx;
  std::string bytes;
  /// It uses instructions that later GPUs lack, as code for sm_90a does.
  bool isForOneArchitecture = false;
};

/// A program compiled for one target and arrangement, and for the sizes that pass its guards. It
/// is all that the runtime knows of a program.
struct Plan {
  Target target;
  Signature signature;
  Arrangement arrangement;
  /// The plan is valid where each of these is at least 0.
  std::vector<Formula> guards;
  std::vector<Module> modules;
  std::vector<Workspace> workspaces;
  std::vector<Launch> launches;
  std::vector<Site> sites;
};

} // namespace solder::runtime
