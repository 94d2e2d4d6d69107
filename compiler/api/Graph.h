#pragma once

#include "compiler/api/Handle.h"
#include "compiler/trace/Builder.h"

#include <memory_resource>
#include <unordered_map>

namespace solder::detail {

/// The values behind some roots, each after its arguments. It stays as it was built, even if
/// another thread evaluates some of them.
class Graph {
public:
  /// Memory that the graph reads, or a host scalar.
  struct Input {
    StoredRef stored;
    DType dtype = DType::f32;
    uint64_t bits = 0;
    /// It is the state of a loop that has no device of its own.
    bool isMovable = false;
  };
  /// Whether numbers become inputs, so that other values need no other kernel.
  enum class Numbers : uint8_t { constants, inputs };

  Graph(std::span<const ValueRef> roots, Numbers numbers);

  /// Reads of the same elements share one.
  std::span<const Input> inputs() const { return inputList; }
  std::span<Value *const> reads() const { return readList; }
  std::vector<ValueRef> readsOf(const StoredRef &input) const;
  /// Whether a value has been given a new source since. Needs `Value::mutex`.
  bool isOutdated() const;
  /// Null if no value has one.
  runtime::Device *device() const { return commonDevice; }
  /// Equal for graphs that differ at most in their inputs and in their `extents`, which it fills
  /// in.
  std::string key(std::vector<int64_t> &extents) const;
  /// Equal for equal graphs whose ops were written in the same places. Unless `ofEveryOp`, only
  /// those count that an index error may name.
  std::string places(bool ofEveryOp) const;
  /// Adds the ops and outputs, given a node for each input and for each traced parameter. Any
  /// `extents` replace the graph's own.
  void replay(trace::Builder &builder, std::span<const trace::NodeId> inputs,
              std::span<const trace::NodeId> parameters = {},
              std::span<const Formula> extents = {}) const;

  /// Adds an output for each value that a loop carries from one evaluation to the next, and gives
  /// those values. Left pending, they would make each turn compute all the turns before it.
  std::vector<ValueRef> keepCarried();

  /// For each root, whether it reads from the address range of any of these stored tensors.
  std::vector<bool> rootsReading(Tensors tensors) const;
  /// Whether anything can reach this read once the roots have been replaced by their results.
  bool isNeededLater(const Value &read) const;
  /// For each root, null or an input whose memory it may take, since nothing else will read that.
  /// The root updates the input, or reads each element just before it writes it.
  std::vector<StoredRef> deadBuffers() const;

private:
  struct Entry {
    ValueRef value;
    // What evaluation changes in a value.
    trace::Op op;
    uint8_t version;
    AttributesRef attributes;
    /// Its references that come from outside the graph.
    long otherHolders;
    std::span<const int> args;
    int input = -1;
    bool isRoot = false, isNeededLater = false, isInCombiner = false;
    /// It refers to its input's own `Stored`, and not to an equal one.
    bool holdsInput = false;

    /// Whether `broadcastLike` made it.
    bool followsShape() const;
  };

  int visit(const ValueRef &root);
  void addRead(Entry &entry);
  void liftNumbers();
  void markNeededLater();
  std::vector<bool> findMayHideFaults() const;
  /// Whether the elements that a part puts in come from a cast, through views alone.
  bool isFromCast(const Entry &part) const;
  /// The input that an entry is, but for a few updated elements; else -1.
  int inputUpdatedBy(int position) const;

  /// A graph is built for every lazy evaluation. A small one takes no heap memory.
  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};
  std::pmr::vector<Entry> entries{&memory};
  std::pmr::unordered_map<const Value *, int> positions{&memory};
  std::pmr::vector<Value *> readList{&memory};
  std::pmr::vector<int> rootPositions{&memory};
  std::pmr::vector<Input> inputList{&memory};
  std::pmr::unordered_multimap<const void *, int> inputsByAddress{&memory};
  runtime::Device *commonDevice = nullptr;
  /// The last so many roots are carried values, which are stored unrounded.
  size_t carriedCount = 0;
};

/// Broadcasts a value to the shape of a stored tensor, whatever its sizes are in later evaluations.
ValueRef broadcastLike(ValueRef value, const Tensor &target);
/// Declares a stored tensor as an input of fixed sizes.
trace::NodeId addInput(trace::Builder &builder, const Stored &stored);
/// What the C++ API calls an input.
inline std::string inputName(size_t position) { return "x" + std::to_string(position); }

} // namespace solder::detail
