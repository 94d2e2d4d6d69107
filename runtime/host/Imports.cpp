#include "runtime/host/Imports.h"

#include "runtime/base/Elements.h"

#include <cmath>
#include <cstring>

namespace solder::runtime::host {
namespace {

// The calling convention puts a 16-bit float in the low bits of a floating-point register, so these
// functions pass one as the low half of a `float`'s bits.

template <DType Narrow, typename Wide> float narrow(Wide value) {
  float carrier = 0;
  writeElement(&carrier, Narrow, value);
  return carrier;
}

template <typename Wide> Wide widenHalf(float carrier) {
  return Wide(readElement(&carrier, DType::f16));
}

} // namespace

std::span<const Import> standardImports() {
#define SOLDER_MATH(name, ...)                                                                     \
  Import(#name, static_cast<double (*)(__VA_ARGS__)>(::name)), Import(#name "f", ::name##f)
#define SOLDER_OF_1(name) SOLDER_MATH(name, double)
#define SOLDER_OF_2(name) SOLDER_MATH(name, double, double)
  static const auto &table = *new std::vector<Import>{
#define SOLDER_LIBRARY_FUNCTION(name, arity) SOLDER_OF_##arity(name),
#include "runtime/host/LibraryFunctions.def"
      // LLVM calls these where the processor lacks an instruction.
      SOLDER_OF_1(sqrt),
      SOLDER_OF_1(floor),
      SOLDER_OF_1(ceil),
      SOLDER_OF_1(trunc),
      SOLDER_OF_1(round),
      SOLDER_OF_1(roundeven),
      SOLDER_OF_1(rint),
      SOLDER_OF_1(nearbyint),
      SOLDER_OF_2(fmax),
      SOLDER_OF_2(fmin),
      SOLDER_MATH(fma, double, double, double),
      SOLDER_MATH(ldexp, double, int),
      SOLDER_MATH(frexp, double, int *),
      {"sincos", ::sincos},
      {"sincosf", ::sincosf},
      {"memcpy", ::memcpy},
      {"memmove", ::memmove},
      {"memset", ::memset},
      {"__extendhfsf2", widenHalf<float>},
      {"__extendhfdf2", widenHalf<double>},
      {"__truncsfhf2", narrow<DType::f16, float>},
      {"__truncdfhf2", narrow<DType::f16, double>},
      {"__truncsfbf2", narrow<DType::bf16, float>},
      {"__truncdfbf2", narrow<DType::bf16, double>},
  };
#undef SOLDER_OF_2
#undef SOLDER_OF_1
#undef SOLDER_MATH
  return table;
}

} // namespace solder::runtime::host
