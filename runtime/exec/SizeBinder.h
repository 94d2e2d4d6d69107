#pragma once

#include "runtime/Call.h"

namespace solder::runtime {

/// Checks a call's tensors against a signature, and gives its size symbols their values. It keeps
/// the shapes as a flat table, for the calls whose sizes keep changing.
class SizeBinder {
public:
  /// `signature` must outlive this.
  explicit SizeBinder(const Signature &signature);

  /// Sets `sizes`, one for each symbol, and says whether the inputs fit. They may stop short of any
  /// that have fixed shapes.
  bool tryBind(Views inputs, std::span<int64_t> sizes) const;
  /// The same for all the inputs, but throws an `Error` that says what doesn't fit.
  void bind(Views inputs, std::span<int64_t> sizes) const;
  /// Throws unless the outputs' count, dtypes and shapes are the signature's at these sizes.
  void checkOutputs(Views outputs, std::span<const int64_t> sizes) const;

private:
  struct Axis {
    enum class Kind : uint8_t { fixed, firstOfSymbol, symbol, derived };
    Kind kind;
    int64_t value; ///< The size, or the symbol's number.
  };
  /// The first thing that is wrong with a call.
  struct Mismatch {
    enum class Kind : uint8_t { dtype, rank, nullShape, extent, shape, check };
    Kind kind;
    size_t position; ///< Of the tensor, or of the check.
  };

  template <typename Sizes>
  static std::optional<Mismatch> match(std::span<const Parameter> parameters, const Axis *axis,
                                       Views tensors, Sizes sizes);
  std::optional<Mismatch> matchInputs(Views inputs, std::span<int64_t> sizes) const;
  [[noreturn]] void refuse(Mismatch mismatch, const char *role,
                           std::span<const Parameter> parameters, Views tensors,
                           std::span<const int64_t> sizes) const;

  const Signature *signature;
  std::vector<Axis> inputAxes, outputAxes;
  /// They take a second pass, since they may name the symbols of later inputs.
  bool hasDerivedInputs = false;
};

} // namespace solder::runtime
