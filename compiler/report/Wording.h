#pragma once

// Numbers, lists and tables for people.

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace solder::report {

/// Three significant digits and a unit, as "12.3 MB" or "450 us".
std::string formatBytes(double bytes);
std::string formatSeconds(double seconds);
/// As "1 kernel" or "2 kernels".
std::string counted(int64_t count, const std::string &noun);
/// As "a, b and 3 more", with at most `mostShown` of the items.
std::string listed(std::span<const std::string> items, size_t mostShown = SIZE_MAX);
/// Anyone's text as valid UTF-8 on one line. A control character is spelled as in "\x0a".
std::string printable(std::string_view text);
/// Lines whose cells are aligned in columns.
std::string tabulated(std::span<const std::vector<std::string>> rows);

} // namespace solder::report
