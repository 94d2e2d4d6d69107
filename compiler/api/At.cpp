// `x[index]` in terms of slices and a gather, and `x.at(index)` of slice updates and scatters.

#include "compiler/api/standard/Common.h"

#include <algorithm>
#include <numeric>
#include <sstream>

namespace solder {
namespace {

bool isWhole(const Index &item) {
  const auto *range = std::get_if<Slice>(&item.which);
  return range != nullptr && !range->start && !range->stop && range->step == 1;
}

bool isTensor(const Index &item) { return std::holds_alternative<Tensor>(item.which); }
bool isPosition(const Index &item) { return std::holds_alternative<Size>(item.which); }
bool isMask(const Index &item) {
  return isTensor(item) && std::get<Tensor>(item.which).dtype() == DType::boolean;
}

/// The same elements of the flipped axis, in which position i is position -1 - i.
Slice mirrored(const Slice &range) {
  auto mirror = [](const std::optional<Size> &i) { return i ? std::optional(-1 - *i) : i; };
  return {mirror(range.start), mirror(range.stop), -std::max(range.step, -INT64_MAX)};
}

Tensor sliceOf(const Tensor &x, int axis, const Slice &range) {
  return range.step < 0 ? sliceOf(flip(x, axis), axis, mirrored(range))
                        : slice(x, axis, range.start, range.stop, range.step);
}

Tensor elementOf(const Tensor &x, int axis, const Size &position) {
  Shape shape = x.shape();
  const Size size = shape[axis];
  // Comparing sizes that vary would fix them, so for those the reshape checks the position.
  const bool isKnown = !detail::Access::symbolic(position);
  if (isKnown && !detail::Access::symbolic(size) && (position >= size || position + size < 0))
    throw Error("index " + std::to_string(position) + " is out of range for an axis of size " +
                std::to_string(size));
  shape.erase(shape.begin() + axis);
  const std::optional<Size> stop =
      isKnown && position == -1 ? std::nullopt : std::optional(position + 1);
  return reshape(slice(x, axis, position, stop), shape);
}

int axesTakenBy(const Index &item) {
  return isMask(item) ? std::get<Tensor>(item.which).rank() : 1;
}

/// The index, with whole slices for the axes that it leaves out.
std::vector<Index> completed(std::string_view caller, std::vector<Index> index, int rank) {
  int count = 0;
  for (const Index &item : index)
    count += axesTakenBy(item);
  if (count > rank)
    throw Error(std::string(caller) + ": " + std::to_string(count) +
                " indices are too many for a tensor of rank " + std::to_string(rank));
  index.insert(index.end(), rank - count, Slice{});
  return index;
}

void checkMask(const Tensor &x, int axis, const Tensor &mask) {
  const Shape shape = x.shape();
  for (int i = 0; i < mask.rank(); ++i)
    // The difference of two sizes that vary together is a plain 0.
    if (mask.size(i) - shape[axis + i] != 0) {
      std::ostringstream why;
      why << "a mask of shape " << mask.shape() << " doesn't fit " << shape << " from axis "
          << axis;
      throw Error(why.str());
    }
}

/// Replaces each mask by the positions at which it is true. For one of rank 0, `x` gains an axis.
std::pair<Tensor, std::vector<Index>> withoutMasks(Tensor x, const std::vector<Index> &index) {
  std::vector<Index> plain;
  for (const Index &item : index) {
    if (!isMask(item)) {
      plain.push_back(item);
      continue;
    }
    Tensor mask = std::get<Tensor>(item.which);
    checkMask(x, int(plain.size()), mask);
    if (mask.rank() == 0) {
      x = expand_dims(std::move(x), plain.size());
      mask = reshape(std::move(mask), {1});
    }
    if (!detail::placeOf(mask))
      mask = asarray(std::move(mask), std::nullopt, detail::placeOf(x));
    for (Tensor &positions : detail::positionsOf("indexing by a mask", std::move(mask)))
      plain.emplace_back(std::move(positions));
  }
  return {std::move(x), std::move(plain)};
}

/// Where the index tensors' shape stands in `x[index]`. As in NumPy, that is in their place if they
/// and the positions are all neighbours, and otherwise first.
int placeOfTensors(std::span<const Index> index) {
  auto isSlice = [](const Index &item) { return std::holds_alternative<Slice>(item.which); };
  const auto first = std::ranges::find_if_not(index, isSlice);
  const auto gap = std::find_if(first, index.end(), isSlice);
  return std::all_of(gap, index.end(), isSlice) ? int(first - index.begin()) : 0;
}

std::vector<int> axesFrom(int first, size_t count) {
  std::vector<int> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

/// For an index whose slices and positions have been applied to `x`.
Tensor gather(Tensor x, std::span<const Index> index) {
  std::vector<Tensor> coordinates;
  std::vector<int> gathered;
  int axis = 0;
  for (const Index &item : index) {
    if (isTensor(item)) {
      coordinates.push_back(std::get<Tensor>(item.which));
      gathered.push_back(axis);
    }
    axis += isPosition(item) ? 0 : 1;
  }
  const int place = placeOfTensors(index);
  if (const std::vector<int> together = axesFrom(place, gathered.size()); together != gathered)
    x = moveaxis(std::move(x), gathered, together);
  return coordinates.size() == 1 ? take(std::move(x), coordinates[0], place)
                                 : take_at(std::move(x), std::move(coordinates), place);
}

Tensor combined(const Tensor &old, Tensor updates, const std::string &combine) {
  const DType dtype = old.dtype();
  Tensor result = combine == "add"        ? add(old, std::move(updates))
                  : combine == "multiply" ? multiply(old, std::move(updates))
                  : combine == "min"      ? minimum(old, std::move(updates))
                  : combine == "max"      ? maximum(old, std::move(updates))
                                          : where(true, std::move(updates), full({}, false, dtype));
  if (result.dtype() != dtype && !isFloat(dtype))
    throw Error("at: cannot put " + std::string(nameOf(result.dtype())) + " into " +
                std::string(nameOf(dtype)) + "; convert one with astype");
  return broadcast_to(astype(std::move(result), dtype), old.shape());
}

/// For an index without tensors, of which the items before `axis` have been applied.
Tensor updateSlices(const Tensor &x, std::span<const Index> index, int axis, Tensor updates,
                    const std::string &combine) {
  if (axis == std::ssize(index)) {
    Shape picked;
    for (int i = 0; i < x.rank(); ++i)
      if (!isPosition(index[i]))
        picked.push_back(x.size(i));
    return reshape(combined(reshape(x, picked), std::move(updates), combine), x.shape());
  }
  auto updated = [&](const Tensor &part) {
    return updateSlices(part, index, axis + 1, std::move(updates), combine);
  };
  if (isWhole(index[axis]))
    return updated(x);
  if (const auto *position = std::get_if<Size>(&index[axis].which)) {
    const Tensor tail = slice(x, axis, *position);
    // The update, unlike a slice, refuses a position that is out of range.
    Shape one = x.shape();
    one[axis] = 1;
    std::ignore = slice_update(x, full(one, false, x.dtype()), axis, *position);
    return slice_update(x, updated(reshape(slice(tail, axis, 0, 1), one)), axis, *position);
  }
  const auto &given = std::get<Slice>(index[axis].which);
  const bool isBackwards = given.step < 0;
  const Slice range = isBackwards ? mirrored(given) : given;
  const Tensor whole = isBackwards ? flip(x, axis) : x;
  const Size start = x.size(axis) - slice(whole, axis, range.start).size(axis);
  Tensor result =
      slice_update(whole, updated(sliceOf(whole, axis, range)), axis, start, range.step);
  return isBackwards ? flip(std::move(result), axis) : result;
}

/// Positions and slices become index tensors too. Those of the slices get axes of their own, after
/// the axes that the given tensors broadcast to.
Tensor scatter(const Tensor &x, std::span<const Index> index, Tensor updates,
               const std::string &combine) {
  Tensor common = false;
  int slices = 0;
  for (const Index &item : index) {
    if (isTensor(item))
      common = logical_or(common, std::get<Tensor>(item.which));
    else if (!isPosition(item) && !isWhole(item))
      ++slices;
  }
  const Shape shared = common.shape();
  const int indexRank = int(shared.size()) + slices;
  const auto firstAxis = int(std::ranges::find_if_not(index, isWhole) - index.begin());

  // The shape of `x[index]`, and for each of its axes the place in the scatter's updates.
  std::vector<std::pair<Size, int>> picked;
  std::vector<Tensor> coordinates;
  std::vector<int> axes;
  for (int axis = 0, slicesSeen = 0, wholes = 0; axis < x.rank(); ++axis) {
    const Index &item = index[axis];
    if (isWhole(item)) {
      picked.emplace_back(x.size(axis), wholes++ + (axis < firstAxis ? 0 : indexRank));
      continue;
    }
    axes.push_back(axis);
    if (isPosition(item)) {
      coordinates.emplace_back(std::get<Size>(item.which));
      continue;
    }
    const Tensor positions = isTensor(item)
                                 ? std::get<Tensor>(item.which)
                                 : sliceOf(arange(x.size(axis)), 0, std::get<Slice>(item.which));
    if (!isTensor(item))
      picked.emplace_back(positions.size(0), firstAxis + int(shared.size()) + slicesSeen++);
    Shape padded = positions.shape();
    padded.insert(padded.end(), isTensor(item) ? slices : slices - slicesSeen, 1);
    coordinates.push_back(reshape(positions, padded));
  }
  const int place = placeOfTensors(index);
  for (int i = 0; i < std::ssize(shared); ++i)
    picked.insert(picked.begin() + place + i, {shared[i], firstAxis + i});

  if (updates.rank() > 0) {
    Shape shape;
    std::vector<int> places;
    for (const auto &[size, target] : picked) {
      shape.push_back(size);
      places.push_back(target);
    }
    updates = moveaxis(broadcast_to(std::move(updates), shape), axesFrom(0, places.size()), places);
  }
  return scatter_at(x, std::move(coordinates), std::move(updates), axes, combine);
}

/// One value for all that a lone mask picks needs no positions, so a compiled function can do it.
Tensor updateWhere(const Tensor &x, std::span<const Index> index, Tensor update,
                   const std::string &combine) {
  const auto axis = int(std::ranges::find_if(index, isMask) - index.begin());
  const auto &mask = std::get<Tensor>(index[axis].which);
  checkMask(x, axis, mask);
  Shape aligned = mask.shape();
  aligned.insert(aligned.end(), x.rank() - axis - mask.rank(), 1);
  return where(reshape(mask, aligned), combined(x, std::move(update), combine), x);
}

} // namespace

Tensor Tensor::operator[](const Index &index) const { return (*this)[{index}]; }

Tensor Tensor::operator[](std::initializer_list<Index> index) const {
  return (*this)[std::vector<Index>(index)];
}

Tensor Tensor::operator[](const std::vector<Index> &index) const {
  auto [result, items] = withoutMasks(*this, completed("[]", index, rank()));
  if (std::ranges::all_of(items, isWhole))
    return positive(std::move(result));
  // From the last axis on, so that the earlier ones keep their numbers.
  for (auto axis = int(items.size()); axis-- > 0;) {
    const Index &item = items[axis];
    if (isPosition(item))
      result = elementOf(result, axis, std::get<Size>(item.which));
    else if (!isTensor(item) && !isWhole(item))
      result = sliceOf(result, axis, std::get<Slice>(item.which));
  }
  return std::ranges::any_of(items, isTensor) ? gather(std::move(result), items) : result;
}

At Tensor::at(std::vector<Index> index) const {
  return {*this, completed("at", std::move(index), rank())};
}

Tensor At::apply(Tensor updates, const std::string &combine) const {
  if (std::ranges::none_of(index, isTensor))
    return updateSlices(whole, index, 0, std::move(updates), combine);
  if (std::ranges::none_of(index, isMask))
    return scatter(whole, index, std::move(updates), combine);
  if (updates.rank() == 0 && std::ranges::count_if(index, isWhole) + 1 == std::ssize(index))
    return updateWhere(whole, index, std::move(updates), combine);
  const auto [target, items] = withoutMasks(whole, index);
  return reshape(scatter(target, items, std::move(updates), combine), whole.shape());
}

} // namespace solder
