// LLVM's archives call `arc4random`, which is all that would tie the library to glibc 2.36 and so
// keep a wheel from Ubuntu 22.04. The linker sends the library's own calls here, and nobody else's.

#include <cstdint>
#include <random>

// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" uint32_t __wrap_arc4random() { return std::random_device()(); }
