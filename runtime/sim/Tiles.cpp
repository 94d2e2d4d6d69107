// The barriers and the loads of TileOps.td.
//
// A load lands at once, but counts as a store by its mbarrier, which only a wait at that mbarrier
// puts before anything. So whatever the hardware could get wrong by doing it later shows as a race.

#include "runtime/sim/Cluster.h"
#include "runtime/sim/Panels.h"

#include <algorithm>
#include <cinttypes>
#include <cstring>

namespace solder::runtime::sim {
namespace {

/// To the nearest, halves to even. It leaves infinities and NaNs alone.
void roundToTf32(char *chunk) {
  constexpr uint32_t kDropped = 0x1fff, kExponent = 0x7f800000;
  std::array<uint32_t, 4> words;
  std::memcpy(words.data(), chunk, kChunkBytes);
  for (uint32_t &word : words)
    if ((word & kExponent) != kExponent)
      word = (word + kDropped / 2 + word / (kDropped + 1) % 2) & ~kDropped;
  std::memcpy(chunk, words.data(), kChunkBytes);
}

void join(Clock &into, const Clock &from) {
  std::ranges::transform(into, from, into.begin(), [](auto x, auto y) { return std::max(x, y); });
}

} // namespace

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
      char *chunk = panel + swizzled(line * kLineBytes + byte);
      storeFor(barrier, chunk, filled > 0 ? buffer + first * bytes + byte : buffer, filled);
      if (load->isTf32 != 0)
        roundToTf32(chunk);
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

} // namespace solder::runtime::sim
