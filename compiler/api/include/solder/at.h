#pragma once

#include <solder/tensor.h>

#include <variant>

namespace solder {

/// As in Python. `Slice{}` is a whole axis.
struct Slice {
  std::optional<Size> start, stop;
  std::int64_t step = 1;
};

/// What picks along one axis: a position, a slice, or a tensor of positions. A mask, which is a
/// tensor of bools, picks along as many axes as it has.
struct Index {
  template <typename T, detail::IfInteger<T> = 0> Index(T position) : which(Size(position)) {}
  Index(Size position) : which(std::move(position)) {}
  Index(Slice slice) : which(std::move(slice)) {}
  Index(Tensor positions) : which(std::move(positions)) {}
  std::variant<Size, Slice, Tensor> which;
};

/// Some of a tensor's elements, as `Tensor::at` names them. Each method gives a new value of the
/// whole tensor, in which those are combined with `updates`.
class SOLDER_API At {
public:
  /// Of the updates to one element, the last wins.
  Tensor set(Tensor updates) const { return apply(std::move(updates), "set"); }
  Tensor add(Tensor updates) const { return apply(std::move(updates), "add"); }
  Tensor multiply(Tensor updates) const { return apply(std::move(updates), "multiply"); }
  Tensor min(Tensor updates) const { return apply(std::move(updates), "min"); }
  Tensor max(Tensor updates) const { return apply(std::move(updates), "max"); }

private:
  friend class Tensor;
  At(Tensor whole, std::vector<Index> index) : whole(std::move(whole)), index(std::move(index)) {}
  Tensor apply(Tensor updates, const std::string &combine) const;

  Tensor whole;
  std::vector<Index> index;
};

} // namespace solder
