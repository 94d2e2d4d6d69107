#pragma once

#include "runtime/Call.h"

namespace solder::runtime {

/// A signature's shapes as a flat table, for the calls whose sizes keep changing. It only says
/// whether tensors fit; `bindSizes` and `checkOutputs` say why they don't.
class SizeBinder {
public:
  /// `signature` must outlive this.
  explicit SizeBinder(const Signature &signature);

  /// Sets `sizes`, one for each symbol. `inputs` may stop short of any that have fixed shapes.
  bool bind(Views inputs, std::span<int64_t> sizes) const;
  bool fits(Views outputs, std::span<const int64_t> sizes) const;

private:
  struct Axis {
    enum class Kind : uint8_t { fixed, firstOfSymbol, symbol, derived };
    Kind kind;
    int64_t value; ///< The size, or the symbol's number.
  };
  template <typename Sizes>
  static bool match(std::span<const Parameter> parameters, const Axis *axis, Views tensors,
                    Sizes sizes);

  const Signature *signature;
  std::vector<Axis> inputAxes, outputAxes;
  /// They take a second pass, since they may name the symbols of later inputs.
  bool hasDerivedInputs = false;
};

} // namespace solder::runtime
