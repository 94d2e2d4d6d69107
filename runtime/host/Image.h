#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace solder::runtime::host {

/// Position-independent host code with its constants: the contents of a `hostImage` module.
struct Image {
  struct Entry {
    std::string name;
    uint32_t offset = 0; ///< Into `code`.
  };

  std::string features;    ///< What the code needs of the processor.
  uint32_t stackBytes = 0; ///< The most stack that an entry uses, apart from its imports'.
  /// The functions that the code calls. The loader writes import `i`'s address at byte `8 * i` of
  /// the code, and changes nothing else.
  std::vector<std::string> imports;
  std::vector<Entry> entries;
  std::string code;

  std::string encode() const;
  /// Throws `Error` unless `bytes` are a whole, undamaged image for this kind of processor.
  static Image decode(std::string_view bytes);
};

/// A function that an image may call.
struct Import {
  template <typename Function>
  Import(std::string_view name, Function *function)
      : name(name), address(reinterpret_cast<const void *>(function)) {}

  std::string_view name;
  const void *address;
};

/// An image mapped for execution.
class LoadedImage {
public:
  /// Imports are sought in `deviceImports`, then in `standardImports()`. Throws `Error` if the
  /// image is damaged or needs a feature or function that is missing.
  LoadedImage(std::string_view bytes, std::span<const Import> deviceImports);
  ~LoadedImage();
  LoadedImage(const LoadedImage &) = delete;
  LoadedImage &operator=(const LoadedImage &) = delete;

  /// Throws `Error` if there is no such entry.
  void *entry(std::string_view name) const;
  /// From an entry to the next one, or to the end.
  std::span<const char> codeOf(std::string_view name) const;
  size_t stackBytes() const { return stack; }

private:
  std::vector<Image::Entry> entries;
  char *base = nullptr;
  size_t size = 0, stack = 0;
};

} // namespace solder::runtime::host
