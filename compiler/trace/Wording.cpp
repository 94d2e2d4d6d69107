#include "compiler/trace/Wording.h"

#include <nlohmann/json.hpp>

namespace solder::trace {
namespace {

/// A file's name may be any bytes.
std::string withValidUtf8(std::string_view text) {
  using nlohmann::json;
  return json::parse(json(text).dump(-1, ' ', false, json::error_handler_t::replace));
}

} // namespace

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

} // namespace solder::trace
