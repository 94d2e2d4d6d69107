#pragma once

#include "runtime/file/Files.h"

#include <cstdint>
#include <optional>
#include <string>

namespace solder::cli {

/// The bytes of a file, a pipe, or standard input for "-". A regular file is mapped, so that only
/// the parts that are used are read.
class InputFile {
public:
  /// Throws `Error` with the system's reason, or as soon as there are more than `maxBytes`.
  explicit InputFile(const std::string &path, size_t maxBytes = SIZE_MAX);
  std::string_view bytes() const { return mapped ? mapped->bytes() : streamed; }

private:
  std::optional<runtime::MappedFile> mapped;
  std::string streamed;
};

/// A regular file is replaced only once all of `bytes` is written, so a failure loses nothing.
void writeFile(const std::string &path, std::string_view bytes);

} // namespace solder::cli
