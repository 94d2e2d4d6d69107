#pragma once

#include <string>
#include <vector>

namespace solder::fuzz {

/// Something that parses bytes from outside.
struct Reader {
  /// Whether the reader took the bytes. Its refusal, an `Error`, is caught. Anything else that is
  /// thrown is a fault, such as that what it took doesn't survive being written and read again.
  bool (*accepts)(std::string_view bytes);
  /// Valid inputs to start from.
  std::vector<std::string> (*seeds)();
};

/// "trace", "tensor" or "plan".
const Reader &readerNamed(std::string_view name);

} // namespace solder::fuzz
