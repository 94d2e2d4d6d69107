#pragma once

#include <cstddef>
#include <vector>

namespace solder::runtime::sim {

/// Stacks for one cluster's threads. Their pages cost memory only once they are touched.
class Stacks {
public:
  Stacks() = default;
  ~Stacks();
  Stacks(const Stacks &) = delete;
  Stacks &operator=(const Stacks &) = delete;

  /// Makes room for `count` stacks on which a kernel can use `kernelBytes`. Throws `Error`.
  void reserve(size_t count, size_t kernelBytes);
  char *top(size_t stack) const { return base + (stack + 1) * pitch; }
  size_t bytesEach() const { return pitch; }

private:
  char *base = nullptr;
  size_t mapped = 0, pitch = 0;
};

/// A thread of control that runs only between `resume` and `suspend`. It may be dropped at any
/// point, so it must hold nothing that needs destruction when it suspends.
class Fiber {
public:
  /// `body` must end by suspending.
  void start(const Stacks &stacks, size_t stack, void (*body)());
  void resume();
  /// Called on the fiber.
  void suspend();

  /// Copies the used part of the stack aside, so that another fiber can run there.
  void park();
  void unpark();

private:
  void *context = nullptr, *resumer = nullptr;
  char *top = nullptr;
  void (*entry)() = nullptr;
  std::vector<char> parked;
};

} // namespace solder::runtime::sim
