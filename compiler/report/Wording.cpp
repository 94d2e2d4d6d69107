#include "compiler/report/Wording.h"

#include <nlohmann/json.hpp>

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

/// A file's name may be any bytes.
std::string withValidUtf8(std::string_view text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

} // namespace

std::string formatBytes(double bytes) { return withUnit(bytes, {"B", "kB", "MB", "GB", "TB"}); }

std::string formatSeconds(double seconds) { return withUnit(seconds * 1e6, {"us", "ms", "s"}); }

std::string counted(int64_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string listed(std::span<const std::string> items, size_t mostShown) {
  std::string text;
  for (size_t i = 0; i < std::min(items.size(), mostShown); ++i)
    text += (i == 0 ? "" : ", ") + items[i];
  if (items.size() > mostShown)
    text += " and " + std::to_string(items.size() - mostShown) + " more";
  return text;
}

std::string printable(std::string_view text) {
  std::string result;
  for (const unsigned char c : withValidUtf8(text)) {
    if (c < ' ' || c == 0x7f)
      result += {'\\', 'x', "01234567"[c >> 4], "0123456789abcdef"[c & 15]};
    else
      result += char(c);
  }
  return result;
}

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
