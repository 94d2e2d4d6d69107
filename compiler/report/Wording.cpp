#include "compiler/report/Wording.h"

#include <sstream>

namespace solder::report {
namespace {

std::string withUnit(double value, std::initializer_list<const char *> units) {
  const auto *unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit)
    value /= 1000;
  std::ostringstream text;
  text.precision(3);
  text << value << " " << *unit;
  return text.str();
}

} // namespace

std::string formatBytes(double bytes) { return withUnit(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string formatSeconds(double seconds) { return withUnit(seconds * 1e6, {"us", "ms", "s"}); }

std::string tabulated(std::span<const std::vector<std::string>> rows) {
  constexpr size_t kGap = 2;
  std::vector<size_t> widths;
  for (const std::vector<std::string> &row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t column = 0; column < row.size(); ++column)
      widths[column] = std::max(widths[column], row[column].size() + kGap);
  }
  std::string text;
  for (const std::vector<std::string> &row : rows) {
    std::string line;
    for (size_t column = 0; column < row.size(); ++column)
      line.append(row[column]).append(widths[column] - row[column].size(), ' ');
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

} // namespace solder::report
