#include "compiler/trace/JsonDocument.h"

#include "compiler/trace/Limits.h"
#include "compiler/trace/Names.h"

#include <solder/error.h>

#include <algorithm>

namespace solder::trace {
namespace {

using nlohmann::json;

/// Empties a value from its leaves up. The library's destructor allocates for any container that
/// isn't empty, and ends the process if it can't.
void dismantle(json &value) noexcept {
  if (!value.is_structured())
    return;
  for (json &child : value)
    dismantle(child);
  value.clear();
}

/// Builds a value from the parser's events, within the limits.
class Assembler final : public json::json_sax_t {
public:
  Assembler(json &root, std::string_view subject, JsonDocument::Losses losses)
      : slot(&root), subject(subject), refusesLosses(losses == JsonDocument::Losses::refuse) {}

  bool null() override { return put(nullptr); }
  bool boolean(bool value) override { return put(value); }
  bool number_integer(int64_t value) override { return put(value); }
  bool number_unsigned(uint64_t value) override { return put(value); }
  bool string(std::string &value) override { return put(value); }
  bool binary(json::binary_t &) override { return false; }
  bool number_float(double value, const std::string &text) override {
    if (refusesLosses && text.find_first_not_of("-0123456789") == std::string::npos)
      throw Error("the integer " + quote(text) + " doesn't fit 64 bits; for a float, add '.0'");
    return put(value);
  }

  bool start_object(size_t) override { return enter(json::object()); }
  bool start_array(size_t) override { return enter(json::array()); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }
  bool key(std::string &name) override {
    auto [entry, isNew] = open.back()->get_ref<json::object_t &>().try_emplace(name);
    if (!isNew && refusesLosses)
      throw Error("an object of " + subject + " has the key " + quote(name) + " twice");
    slot = &entry->second;
    dismantle(*slot);
    return true;
  }

  bool parse_error(size_t, const std::string &token, const json::exception &error) override {
    std::string_view why = error.what();
    why.remove_prefix(why.find(' ') + 1); // The library's error number.
    bool isBareFloat = token.ends_with('N') || token.ends_with('I');
    throw Error(subject + " is not valid JSON in UTF-8: " + asciiOnly(why.substr(0, 300)) +
                (isBareFloat ? R"(; write infinities and NaN as "inf", "-inf" and "nan")" : ""));
  }

private:
  /// The library quotes the bytes that it refused, which may not be text.
  static std::string asciiOnly(std::string_view text) {
    std::string result(text);
    std::ranges::replace_if(result, [](unsigned char c) { return c >= 0x80; }, '?');
    return result;
  }

  bool put(json value) {
    if (!open.empty() && open.back()->is_array()) {
      auto &list = open.back()->get_ref<json::array_t &>();
      if (list.size() == kMaxNodes)
        throw Error("a list of " + subject + " is longer than the limit of " +
                    std::to_string(kMaxNodes));
      slot = &list.emplace_back();
    }
    *slot = std::move(value);
    return true;
  }

  bool enter(json container) {
    if (open.size() == kMaxJsonDepth)
      throw Error(subject + " nests deeper than the limit of " + std::to_string(kMaxJsonDepth));
    put(std::move(container));
    open.push_back(slot);
    return true;
  }

  bool leave() {
    open.pop_back();
    return true;
  }

  /// Where the next value goes, unless that is the end of a list.
  json *slot;
  std::vector<json *> open;
  const std::string subject;
  const bool refusesLosses;
};

} // namespace

JsonDocument::JsonDocument(std::string_view text, std::string_view subject, Losses losses) {
  try {
    Assembler assembler(value, subject, losses);
    json::sax_parse(text, static_cast<json::json_sax_t *>(&assembler), json::input_format_t::json,
                    /*strict=*/true, /*ignore_comments=*/true);
  } catch (...) {
    dismantle(value);
    throw;
  }
}

JsonDocument::~JsonDocument() { dismantle(value); }

} // namespace solder::trace
