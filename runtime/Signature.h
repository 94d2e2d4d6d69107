#pragma once

#include "runtime/base/DType.h"
#include "runtime/base/Formula.h"

namespace solder::runtime {

using Shape = std::vector<Formula>;

struct Parameter {
  std::string name;
  DType dtype = DType::f32;
  Shape shape;
  /// A rank-0 input that lives on the host and reaches kernels by value.
  bool isScalar = false;
};

/// Something about the symbolic sizes that the program needs and that could not be proved.
struct SizeCheck {
  enum class Relation : uint8_t { equal, atLeast };
  Formula lhs;
  Relation relation = Relation::equal;
  Formula rhs;
  std::string message; ///< Names the op and what it needs.
};

/// What a program takes and gives, whatever the tensors' layouts and the device.
struct Signature {
  /// The name of each size symbol. Each is, on its own, a dimension of some input.
  std::vector<std::string> symbols;
  std::vector<Parameter> inputs, outputs;
  std::vector<SizeCheck> checks;
};

/// Where a tensor's elements lie.
struct Layout {
  /// In elements. Each is a constant, a formula of other symbols, or `k * s` for a nonzero constant
  /// `k` and a stride symbol `s`. Stride symbols are numbered after the signature's size symbols,
  /// and take their values from the first stride that names them.
  std::vector<Formula> strides;
  /// A power of two, at most 16, that divides the address of the element at index 0.
  int alignment = 16;
};

/// An output whose address range meets an input's.
struct Overlap {
  int output = 0, input = 0;
  /// The two have the same address, element size, shape and strides.
  bool isExact = false;
  bool operator==(const Overlap &) const = default;
};

/// The memory arrangement that a plan is compiled for.
struct Arrangement {
  std::vector<Layout> inputs, outputs;
  std::vector<Overlap> overlaps;
};

} // namespace solder::runtime
