// `kernel.mma` and `kernel.group_mma`. The second is computed at once, and reads its tiles again
// when it is waited for, so that a store in between shows as a race.

#include "runtime/base/Elements.h"
#include "runtime/sim/Cluster.h"
#include "runtime/sim/Panels.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>

namespace solder::runtime::sim {
namespace {

constexpr int64_t kStepBytes = 32;
constexpr int kWarpRows = 16, kGroupWarps = 4;

template <typename T> T bitsAt(const void *place) {
  T bits;
  std::memcpy(&bits, place, sizeof(T));
  return bits;
}

/// What a tensor core sees of an element.
double valueAt(DType format, const void *element) {
  constexpr uint32_t kOfTf32 = 0xffffe000;
  return format == DType::f32 ? std::bit_cast<float>(bitsAt<uint32_t>(element) & kOfTf32)
                              : double(readElement(element, format));
}

void addTo(void *sum, DType format, double terms) {
  auto store = [&](auto value) { std::memcpy(sum, &value, sizeof(value)); };
  if (format == DType::f64)
    store(bitsAt<double>(sum) + terms);
  else if (isInteger(format))
    store(bitsAt<uint32_t>(sum) + uint32_t(int32_t(terms)));
  else
    store(float(bitsAt<float>(sum) + terms));
}

int elementsOfWord(DType format) { return std::max(1, 4 / bytesOf(format)); }

/// Puts a lane's word into a row of a matrix. Lanes take turns at a row's words, in rounds of four.
void unpack(DType format, const void *word, int lane, int64_t round, double *row) {
  const int64_t count = elementsOfWord(format);
  for (int64_t i = 0; i < count; ++i)
    row[(round * 4 + lane % 4) * count + i] =
        valueAt(format, static_cast<const char *>(word) + i * bytesOf(format));
}

/// Adds the products of rows of `depth` elements to a lane's sums.
void addProducts(DType format, const double *left, const double *right, int64_t depth, int lane,
                 auto sums) {
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const double *x = left + (lane / 4 + i / 2 % 2 * 8) * depth;
    const double *y = right + (i / 4 * 8 + int64_t(lane) % 4 * 2 + i % 2) * depth;
    addTo(&sums[i], format, std::inner_product(x, x + depth, y, 0.0));
  }
}

void multiply(std::span<Fragments, kWarpSize> lanes) {
  const auto left = DType(lanes[0].formats[0]), right = DType(lanes[0].formats[1]);
  const int64_t depth = int64_t(8) * elementsOfWord(left);
  std::array<double, kWarpRows * kStepBytes> tall, flat;
  for (int lane = 0; lane < kWarpSize; ++lane) {
    for (int word = 0; word < 4; ++word)
      unpack(left, &lanes[lane].tall[word], lane, word / 2,
             &tall[(lane / 4 + word % 2 * 8) * depth]);
    for (int word = 0; word < 2; ++word)
      unpack(right, &lanes[lane].flat[word], lane, word, &flat[lane / 4 * depth]);
  }
  for (int lane = 0; lane < kWarpSize; ++lane)
    addProducts(left, tall.data(), flat.data(), depth, lane, std::span(lanes[lane].sums));
}

} // namespace

void Cluster::meetWarp(int64_t site, const char *what, auto whenAllHaveCome) {
  Warp &warp = warps[current->id / kWarpSize];
  meet(warp.shuffle, site, what);
  if (warp.shuffle.waiting.size() == kWarpSize) {
    whenAllHaveCome(warp);
    release(warp.shuffle);
  }
  current->fiber.suspend();
}

void Cluster::syncWarp(int64_t site) { awaitMma(INT_MAX, site); }

void Cluster::mma(Fragments *own, int64_t site) {
  Fragments &copy = warps[current->id / kWarpSize].fragments[current->id % kWarpSize];
  copy = *own;
  meetWarp(site, "mma", [](Warp &warp) { multiply(warp.fragments); });
  own->sums = copy.sums;
}

std::vector<double> Cluster::gather(const GroupMma &mma, size_t side, int firstRow, int64_t rows,
                                    std::vector<const char *> &chunks) {
  const GroupMma::Matrix &matrix = side == 0 ? mma.left : mma.right;
  const auto format = DType(mma.formats[side]);
  const int64_t bytes = bytesOf(format), depth = mma.steps * kStepBytes / bytes;
  if (matrix.byte % kPanelAlignment != 0 || matrix.pitch % kPanelAlignment != 0)
    fail("its group_mma has a misaligned panel");
  Block &block = blocks[current->rank];
  std::vector<double> values;
  for (int64_t row = firstRow; row < firstRow + rows; ++row) {
    for (int64_t step = 0; step < depth; ++step) {
      const int64_t line = matrix.isTransposed != 0 ? step : row;
      const int64_t along = (matrix.isTransposed != 0 ? row : step) * bytes;
      const char *element = block.shared() + matrix.byte + along / kLineBytes * matrix.pitch +
                            swizzled(line * kLineBytes + along % kLineBytes);
      if (along % kChunkBytes == 0)
        checkShared(block, chunks.emplace_back(element), 1, false);
      values.push_back(valueAt(format, element));
    }
  }
  return values;
}

void Cluster::multiplyTiles(Warp &warp, const GroupMma &mma) {
  const auto format = DType(mma.formats[0]);
  const int64_t depth = mma.steps * kStepBytes / bytesOf(format);
  std::vector<const char *> &chunks = warp.pendingReads.emplace_back();
  const std::vector<double> right = gather(mma, 1, 0, mma.columns, chunks);
  std::vector<double> left(kWarpRows * depth);
  if (mma.left.byte >= 0)
    left = gather(mma, 0, current->id / kWarpSize % kGroupWarps * kWarpRows, kWarpRows, chunks);
  for (int lane = 0; mma.left.byte < 0 && lane < kWarpSize; ++lane)
    for (int64_t word = 0; word < mma.steps * 4; ++word)
      unpack(format, &warp.lanes[lane].words[word], lane, word / 2,
             &left[(lane / 4 + word % 2 * 8) * depth]);
  for (int lane = 0; lane < kWarpSize; ++lane)
    addProducts(format, left.data(), right.data(), depth, lane,
                std::span(warp.lanes[lane].sums).first(mma.columns / 2));
}

void Cluster::groupMma(GroupMma *mma, int64_t site) {
  const int lane = current->id % kWarpSize;
  std::vector<GroupMma> &lanes = warps[current->id / kWarpSize].lanes;
  lanes.resize(kWarpSize);
  lanes[lane] = *mma;
  meetWarp(site, "group_mma", [&](Warp &warp) { multiplyTiles(warp, *mma); });
  mma->sums = lanes[lane].sums;
}

void Cluster::awaitMma(int64_t pending, int64_t site) {
  meetWarp(site, "wait of a warp", [&](Warp &warp) {
    for (; std::ssize(warp.pendingReads) > pending; warp.pendingReads.pop_front())
      for (const char *chunk : warp.pendingReads.front())
        checkShared(blocks[current->rank], chunk, 1, false);
    warp.known[current->id / kWarpSize % kMostWarps] = ++now;
  });
}

} // namespace solder::runtime::sim
