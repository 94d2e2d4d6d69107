#pragma once

#include "runtime/exec/SizeBinder.h"

namespace solder::runtime {

/// One checked tensor of a call.
struct Operand {
  std::vector<int64_t> shape, strides;
  bool hasImpliedStrides = false; ///< The caller gave none.
  bool isRowMajor = false;        ///< And dense, as far as its strides matter.
  int64_t elements = 0;
  int elementBytes = 0;
  /// The bytes that it spans, counted from the element at index 0; `high` is one past the last.
  int64_t low = 0, high = 0;
  /// Of the element at index 0. For a scalar input, its bits.
  uint64_t address = 0;
  int alignment = 16;
  /// False for scalars, empty tensors, and tensors described without an address.
  bool isPlaced = false;

  uint64_t begin() const { return address + low; }
  uint64_t end() const { return address + high; }
};

/// The checked tensors of the latest call. Updating it doesn't allocate once it has seen a call,
/// and with unchanged shapes and strides only looks at the addresses.
class Operands {
public:
  enum class Use : uint8_t {
    run,
    describe, ///< Addresses may be null, and no outputs stands for dense ones.
  };

  /// `signature` must outlive this.
  explicit Operands(const Signature &signature);

  /// Throws if the tensors don't fit the signature. Gives false if the last call had the same
  /// shapes, strides, alignments and overlaps, so that the same plan and launches serve.
  bool update(Views inputViews, Views outputViews, Use use);

  const Signature &signature() const { return *declared; }
  std::span<const Operand> inputs() const { return ins; }
  std::span<const Operand> outputs() const { return outs; }
  std::span<const int64_t> sizes() const { return symbolValues; }
  std::span<const Overlap> overlaps() const { return overlapping; }
  /// False if no output has an element.
  bool hasWork() const;

private:
  /// A tensor's address range.
  struct Placed {
    uint64_t begin, end;
    int position;
    bool isOutput;
  };

  void measure(Views inputViews, Views outputViews, Use use);
  bool locate(Views inputViews, Views outputViews, Use use);
  bool findOverlaps();
  void checkOutputsAreApart(int later, int earlier) const;

  const Signature *declared;
  SizeBinder binder;
  std::vector<Operand> ins, outs;
  std::vector<int64_t> symbolValues;
  std::vector<Overlap> overlapping, previous;
  std::vector<Placed> placed;
  bool isValid = false;
};

} // namespace solder::runtime
