#pragma once

// Counts, lists and users' text in messages.

#include <cstdint>
#include <span>
#include <string>

namespace solder::trace {

/// As "1 kernel" or "2 kernels".
std::string counted(int64_t count, const std::string &noun);
/// As "a, b and 3 more", with at most `mostShown` of the items.
std::string listed(std::span<const std::string> items, size_t mostShown = SIZE_MAX);
/// Anyone's text as valid UTF-8 on one line. A control character is spelled as in "\x0a".
std::string printable(std::string_view text);

} // namespace solder::trace
