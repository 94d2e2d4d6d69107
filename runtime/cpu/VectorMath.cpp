#include "runtime/cpu/VectorMath.h"

#include "runtime/host/Features.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

namespace solder::runtime::cpu {
namespace {

/// `count` is a whole number of vectors.
template <typename T> using Mapper = void(void *function, T *values, int64_t count);

/// One of libmvec's instruction sets.
template <typename T> struct Variant {
  char letter;
  size_t bytes;
  Mapper<T> *map;
};

#ifdef __x86_64__
// A macro, because only a function that is itself compiled for a width may pass such vectors.
#define SOLDER_MAPPER(name, isa, bytes)                                                            \
  template <typename T, int Arity>                                                                 \
  __attribute__((target(isa))) void name(void *function, T *values, int64_t count) {               \
    typedef T Vector __attribute__((vector_size(bytes)));                                          \
    for (int64_t at = 0; at < count; at += (bytes) / sizeof(T)) {                                  \
      Vector x, y;                                                                                 \
      std::memcpy(&x, values + at, bytes);                                                         \
      std::memcpy(&y, values + (Arity - 1) * count + at, bytes);                                   \
      x = reinterpret_cast<Vector (*)(Vector, Vector)>(function)(x, y);                            \
      std::memcpy(values + at, &x, bytes);                                                         \
    }                                                                                              \
  }
SOLDER_MAPPER(mapAvx512, "avx512f", 64)
SOLDER_MAPPER(mapAvx2, "avx2", 32)
SOLDER_MAPPER(mapSse, "sse2", 16)
#undef SOLDER_MAPPER

template <typename T, int Arity> Variant<T> widestVariant() {
  if (host::firstMissingFeature("+avx512f,+avx512dq").empty())
    return {'e', 64, mapAvx512<T, Arity>};
  if (host::firstMissingFeature("+avx2,+fma").empty())
    return {'d', 32, mapAvx2<T, Arity>};
  return {'b', 16, mapSse<T, Arity>};
}
#else
template <typename T, int Arity> Variant<T> widestVariant() { return {}; }
#endif

/// A function of libmvec, or nothing where the host's glibc lacks it.
template <typename T, int Arity> class VectorFunction {
public:
  explicit VectorFunction(const char *name) : variant(widestVariant<T, Arity>()) {
    void *library = dlopen("libmvec.so.1", RTLD_NOW | RTLD_LOCAL);
    const std::string symbol = std::string("_ZGV") + variant.letter + "N" +
                               std::to_string(variant.bytes / sizeof(T)) + std::string(Arity, 'v') +
                               "_" + name;
    if (library && variant.map)
      address = dlsym(library, symbol.c_str());
  }

  template <typename Scalar> void map(T *values, int64_t count, Scalar *scalar) const {
    if (address && count * sizeof(T) % variant.bytes == 0)
      variant.map(address, values, count);
    else if (address)
      mapPadded(values, count);
    else if constexpr (Arity == 1)
      std::transform(values, values + count, values, scalar);
    else
      std::transform(values, values + count, values + count, values, scalar);
  }

private:
  void mapPadded(T *values, int64_t count) const {
    constexpr size_t kMaxBytes = 64;
    const auto lanes = static_cast<int64_t>(variant.bytes / sizeof(T));
    std::array<T, Arity * kMaxBytes / sizeof(T)> padded;
    for (int64_t at = 0; at < count; at += lanes) {
      const int64_t length = std::min(lanes, count - at);
      padded.fill(1);
      for (int operand = 0; operand < Arity; ++operand)
        std::copy_n(values + operand * count + at, length, &padded[operand * lanes]);
      variant.map(address, padded.data(), lanes);
      std::copy_n(padded.data(), length, values + at);
    }
  }

  Variant<T> variant;
  void *address = nullptr;
};

template <typename T> using Function1 = T(T);
template <typename T> using Function2 = T(T, T);

} // namespace

std::span<const host::Import> vectorMathImports() {
#define SOLDER_MAP(name, T, arity)                                                                 \
  host::Import(                                                                                    \
      "solder_map_" #name, +[](T values[], int64_t count) {                                        \
        static const VectorFunction<T, arity> function(#name);                                     \
        function.map<Function##arity<T>>(values, count, ::name);                                   \
      })
  static const auto &table = *new std::vector<host::Import>{
#define SOLDER_LIBRARY_FUNCTION(name, arity)                                                       \
  SOLDER_MAP(name, double, arity), SOLDER_MAP(name##f, float, arity),
#include "runtime/host/LibraryFunctions.def"
  };
#undef SOLDER_MAP
  return table;
}

} // namespace solder::runtime::cpu
