#pragma once

#include "compiler/api/Value.h"
#include "compiler/trace/Builder.h"

#include <memory_resource>
#include <unordered_map>

namespace solder::detail {

/// The values behind some roots, each after its arguments. The roots must outlive it.
class Graph {
public:
  /// Memory that the graph reads, or a host scalar.
  struct Input {
    StoredRef stored;
    DType dtype = DType::f32;
    uint64_t bits = 0;
  };
  /// Whether numbers become inputs, so that other values need no other kernel.
  enum class Numbers : uint8_t { constants, inputs };

  Graph(std::span<const ValueRef> roots, Numbers numbers);

  /// Reads of the same elements share one.
  std::span<const Input> inputs() const { return inputList; }
  /// Null if no value has one.
  runtime::Device *device() const { return commonDevice; }
  /// Equal for graphs that differ at most in their inputs.
  std::string key() const;
  /// Adds the ops and outputs, given a node for each input and for each traced parameter.
  void replay(trace::Builder &builder, std::span<const trace::NodeId> inputs,
              std::span<const trace::NodeId> parameters = {}) const;

  /// For each root, whether it reads from the address range of any of these stored tensors.
  std::vector<bool> rootsReading(Tensors tensors) const;
  /// Whether anything can reach this read once the roots have been replaced by their results.
  bool isNeededLater(const Value &read) const;
  /// An input whose memory the only root may take: nothing else will ever read it, and each element
  /// is read just before it is written. Null if there is none.
  StoredRef deadBuffer() const;

private:
  struct Entry {
    const Value *value;
    /// Its references that come from outside the graph.
    long otherHolders;
    std::span<const int> args;
    int input = -1;
    bool isRoot = false, isNeededLater = false;
    /// It refers to its input's own `Stored`, and not to an equal one.
    bool holdsInput = false;
  };

  int visit(const ValueRef &root);
  void addRead(Entry &entry);
  void liftNumbers();
  void markNeededLater();

  /// A graph is built for every lazy evaluation. A small one takes no heap memory.
  std::array<std::byte, 8192> buffer;
  std::pmr::monotonic_buffer_resource memory{buffer.data(), buffer.size()};
  std::pmr::vector<Entry> entries{&memory};
  std::pmr::unordered_map<const Value *, int> positions{&memory};
  std::pmr::vector<int> rootPositions{&memory};
  std::pmr::vector<Input> inputList{&memory};
  std::pmr::unordered_multimap<const void *, int> inputsByAddress{&memory};
  runtime::Device *commonDevice = nullptr;
};

/// Declares a stored tensor as an input of fixed sizes.
trace::NodeId addInput(trace::Builder &builder, const Stored &stored);
/// What the C++ API calls an input.
inline std::string inputName(size_t position) { return "x" + std::to_string(position); }

} // namespace solder::detail
