#pragma once

#include <solder/device.h>

#include <cstdint>
#include <functional>

namespace solder {

/// An axis of one of a compiled function's arguments.
struct ArgumentAxis {
  int argument, axis;
};

/// How a function is compiled. SOLDER_OPTIONS sets what these leave alone.
struct Options {
  /// Axes whose sizes vary from call to call. Any other size is fixed until it is seen to change,
  /// which costs one more compilation.
  std::vector<ArgumentAxis> varying;
  /// Compile for each shape anew, rather than let a size that has changed vary.
  bool fixed_sizes = false;
  /// A row's result has the same bits whatever the other rows and their number.
  bool batch_invariant = false;
  /// Time each kernel's candidate schedules on first use, and remember the winners.
  bool tune = false;
  /// On a GPU, launch a repeated call as one CUDA graph, which follows changes of its arguments.
  bool cuda_graph = false;
  /// Further settings in the syntax of SOLDER_OPTIONS, such as "fusion=off".
  std::string settings;
};

/// The options of `eval`, `assign` and reading a pending tensor, for the whole process.
SOLDER_API void set_lazy_options(const Options &options);

/// While this is off, a C++ call that would have to compile throws. Cached plans and
/// `Function::warm_up` still work. It holds for the whole process.
SOLDER_API void allow_compiling(bool allowed);

/// Caps the threads that a kernel on "cpu" uses. 0 restores the default.
SOLDER_API void set_cpu_threads(int limit);

/// Called about every 50 ms by a thread that waits for the compiler or for another thread. It
/// either calls `wait_briefly` and gives true, or gives false to make the waiting call throw a
/// `std::exception` that is no `Error`.
using WaitHook = bool (*)(const std::function<void()> &wait_briefly);
/// Lets the host interrupt long calls, as on Ctrl-C. It holds for the whole process; null removes
/// it.
SOLDER_API void set_wait_hook(WaitHook hook);

/// A source of memory that is aligned to 256 bytes and usable in the stream's order. Both functions
/// may be called from any thread that uses Solder.
struct Allocator {
  /// Gives null if there is no memory.
  std::function<void *(std::size_t bytes, const Stream &stream)> allocate;
  /// Called as soon as the last use is in the stream. It must not throw.
  std::function<void(void *memory, std::size_t bytes, const Stream &stream)> free;
};

/// Takes new tensors and temporaries from `allocator`; `{}` restores Solder's pool. Memory always
/// goes back to where it came from.
SOLDER_API void set_allocator(Allocator allocator);

/// What the process has done so far.
enum class Counter : std::uint8_t {
  compilations,    ///< Runs of the code generator.
  memory_hits,     ///< Plans that a new program found in the process's cache.
  disk_hits,       ///< Plans read from the disk cache.
  launches,        ///< Kernel launches.
  allocations,     ///< Requests to Solder's own pool.
  bytes_allocated, ///< Their sum.
  bytes_in_use,    ///< What has not been freed.
};
SOLDER_API std::int64_t counter(Counter which);

/// Such as "0.1.0".
SOLDER_API const char *version();

} // namespace solder
