// The instructions of TileOps.td.
//
// A load lands at once, but counts as a store by its mbarrier, which only a wait at that mbarrier
// puts before anything. A `group_mma` is computed at once too, and reads its tiles again when it is
// waited for. So whatever the hardware could get wrong by doing them later shows as a race.

#include "runtime/base/Elements.h"
#include "runtime/sim/Cluster.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <numeric>

namespace solder::runtime::sim {
namespace {

constexpr int64_t kLineBytes = 128, kChunkBytes = 16, kPanelAlignment = 1024, kStepBytes = 32;
constexpr int kWarpRows = 16, kGroupWarps = 4;

/// Where a byte of a panel really lies.
int64_t swizzled(int64_t byte) { return byte ^ byte / kLineBytes % 8 * kChunkBytes; }

float valueAt(DType format, const void *element) { return float(readElement(element, format)); }

void join(Clock &into, const Clock &from) {
  std::ranges::transform(into, from, into.begin(), [](auto x, auto y) { return std::max(x, y); });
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

Cluster::Mbarrier &Cluster::mbarrierAt(const char *address) {
  const auto found = std::ranges::find(mbarriers, address, &Mbarrier::address);
  if (found == mbarriers.end())
    fail("it uses an mbarrier that has not been initialized");
  checkShared(blocks[0], address, 1, false);
  return *found;
}

void Cluster::initializeMbarrier(const char *address, int64_t arrivals) {
  if (blocks.size() > 1 || mbarriers.size() == kMostMbarriers)
    fail("the simulator has only %d mbarriers, and none in clusters", kMostMbarriers);
  mbarriers.push_back({.address = address, .arrivals = arrivals, .missing = arrivals});
}

void Cluster::settle(Mbarrier &barrier) {
  if (barrier.missing != 0 || barrier.bytes != 0)
    return;
  barrier.gathered[agentOf(barrier)] = ++now;
  barrier.released = barrier.gathered;
  barrier.missing = barrier.arrivals;
  ++barrier.phase;
  release(barrier.meeting);
}

void Cluster::arriveAtMbarrier(const char *address, int64_t bytes) {
  Mbarrier &barrier = mbarrierAt(address);
  if (barrier.missing-- == 0)
    fail("it arrives at an mbarrier whose phase has had all its arrivals");
  barrier.bytes += bytes;
  join(barrier.gathered, warps[current->id / kWarpSize].known);
  settle(barrier);
}

void Cluster::awaitMbarrier(const char *address, int64_t parity) {
  Mbarrier &barrier = mbarrierAt(address);
  while (barrier.phase % 2 == parity) {
    barrier.meeting.waiting.push_back(current);
    current->fiber.suspend();
  }
  join(warps[current->id / kWarpSize].known, barrier.released);
}

int Cluster::agentOf(const Mbarrier &barrier) const {
  return kMostWarps + int(&barrier - mbarriers.data());
}

void Cluster::storeFor(const Mbarrier &barrier, char *target, const char *source, int64_t filled) {
  Block &block = blocks[0];
  checkShared(block, target, kChunkBytes, true);
  std::fill(std::copy_n(source, filled, target), target + kChunkBytes, 0);
  for (History &history : std::span(block.history).subspan(target - block.shared(), kChunkBytes))
    history.store = {.thread = current->id, .time = now, .mbarrier = agentOf(barrier)};
}

void Cluster::fillChunk(char *target, char *buffer, int64_t offset, int64_t filled) {
  if (filled > 0)
    checkGlobal(buffer, offset, filled, kLoad);
  if (filled < 0 || filled > kChunkBytes ||
      (reinterpret_cast<uintptr_t>(buffer) + offset) % kChunkBytes != 0)
    fail("its copy of %" PRId64 " bytes is too long or misaligned", filled);
  std::memset(target, kPoison, kChunkBytes);
  current->copies.push_back({target, buffer + offset, filled});
}

void Cluster::arriveAfterCopies(const char *address) {
  for (const Copy &copy : current->copies)
    storeFor(mbarrierAt(address), copy.target, copy.source, copy.width);
  current->copies.clear();
  arriveAtMbarrier(address, 0);
}

void Cluster::loadTile(const TileLoad *load, char *buffer, char *panel, const char *address) {
  const int64_t bytes = load->elementBytes, axes = load->axes;
  auto isBad = [&](int64_t stride) { return stride < 0 || stride * bytes % kChunkBytes != 0; };
  if ((reinterpret_cast<uintptr_t>(buffer) + load->offset * bytes) % kChunkBytes != 0 ||
      std::any_of(&load->strides[1], load->strides.data() + axes, isBad) ||
      std::any_of(load->extents.data(), load->extents.data() + axes,
                  [](int64_t x) { return x < 1; }))
    fail("its tile map is empty, or its start or a stride is no multiple of 16 bytes");
  if ((panel - blocks[0].shared()) % kPanelAlignment != 0 ||
      load->corner[0] * bytes % kChunkBytes != 0)
    fail("it loads a misaligned panel");

  Mbarrier &barrier = mbarrierAt(address);
  for (int64_t line = 0; line < load->lines; ++line) {
    int64_t first = load->offset + load->corner[0], length = load->extents[0] - load->corner[0];
    for (int axis = 1; axis < axes; ++axis) {
      const int64_t place = load->corner[axis] + (axis == 1 ? line : 0);
      length = place >= 0 && place < load->extents[axis] ? length : 0;
      first += place * load->strides[axis];
    }
    for (int64_t byte = 0; byte < kLineBytes; byte += kChunkBytes) {
      const int64_t filled = std::clamp<int64_t>(length * bytes - byte, 0, kChunkBytes);
      if (filled > 0)
        checkGlobal(buffer, first * bytes + byte, filled, kLoad);
      storeFor(barrier, panel + swizzled(line * kLineBytes + byte),
               filled > 0 ? buffer + first * bytes + byte : buffer, filled);
    }
  }
  barrier.bytes -= load->lines * kLineBytes;
  settle(barrier);
}

void Cluster::loadMatrices(uint16_t *halves, const char *row, int64_t transposes, int64_t site) {
  const char *shared = blocks[current->rank].shared();
  const std::span<const int64_t> rows = exchange(row - shared, site);
  const size_t quad = current->id % kWarpSize / 4, pair = size_t(current->id) % 4 * 2;
  for (size_t half = 0; half < 8; ++half) {
    const size_t first = half / 2 * 8, column = pair + half % 2;
    const char *source = shared + (transposes != 0 ? rows[first + column] + 2 * quad
                                                   : rows[first + quad] + 2 * column);
    std::memcpy(&halves[half], source, 2);
  }
}

std::vector<float> Cluster::gather(const GroupMma &mma, const GroupMma::Matrix &matrix,
                                   int firstRow, int64_t rows, std::vector<const char *> &chunks) {
  const auto format = DType(mma.format);
  const int64_t bytes = bytesOf(format), depth = mma.steps * kStepBytes / bytes;
  if (matrix.byte % kPanelAlignment != 0 || matrix.pitch % kPanelAlignment != 0)
    fail("its group_mma has a misaligned panel");
  Block &block = blocks[current->rank];
  std::vector<float> values;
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
  const auto format = DType(mma.format);
  const int64_t bytes = bytesOf(format), depth = mma.steps * kStepBytes / bytes;
  std::vector<const char *> &chunks = warp.pendingReads.emplace_back();
  const std::vector<float> right = gather(mma, mma.right, 0, mma.columns, chunks);
  std::vector<float> left(kWarpRows * depth);
  if (mma.left.byte >= 0)
    left =
        gather(mma, mma.left, current->id / kWarpSize % kGroupWarps * kWarpRows, kWarpRows, chunks);
  for (int64_t lane = 0; mma.left.byte < 0 && lane < kWarpSize; ++lane) {
    const auto *own = reinterpret_cast<const char *>(warp.lanes[lane].words.data());
    for (int64_t byte = 0; byte < mma.steps * 16; byte += bytes) {
      const int64_t word = byte / 4, row = lane / 4 + word % 2 * 8;
      left[row * depth + (word / 2 * 16 + lane % 4 * 4 + byte % 4) / bytes] =
          valueAt(format, own + byte);
    }
  }
  for (int64_t lane = 0; lane < kWarpSize; ++lane) {
    for (int64_t i = 0; i < mma.columns / 2; ++i) {
      const float *x = &left[(lane / 4 + i / 2 % 2 * 8) * depth];
      const float *y = &right[(i / 4 * 8 + lane % 4 * 2 + i % 2) * depth];
      warp.lanes[lane].sums[i] += std::inner_product(x, x + depth, y, 0.0F);
    }
  }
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
