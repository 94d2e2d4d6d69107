#include "compiler/jit/Options.h"

#include <solder/error.h>

#include <algorithm>
#include <cstdlib>

namespace solder::jit {
namespace {

/// A setting with a few named values, which are numbered as its enumerators are.
struct Setting {
  std::string_view name;
  std::vector<std::string_view> values;
  size_t current;
  std::function<void(size_t)> set;
};

template <typename T>
Setting setting(std::string_view name, T &field,
                std::vector<std::string_view> values = {"off", "on"}) {
  return {name, std::move(values), size_t(field), [&field](size_t value) { field = T(value); }};
}

std::vector<Setting> settingsOf(CompileOptions &options) {
  // The caches are keyed by these settings' text. Naming every field makes a new one an error here.
  auto &[fusion, writeBlock, batchInvariant, tf32, crossBlock, mergeCopies, onePass, warpSharing,
         dependentLaunch, schedules, lineInfo, verify] = options;
  return {setting("fusion", fusion),
          setting("write_block", writeBlock, {"always", "not_last_axis", "never"}),
          setting("batch_invariant", batchInvariant),
          setting("tf32", tf32),
          setting("cross_block", crossBlock),
          setting("merge_copies", mergeCopies),
          setting("one_pass", onePass),
          setting("warp_sharing", warpSharing, {"automatic", "cyclic", "slots"}),
          setting("dependent_launch", dependentLaunch),
          setting("line_info", lineInfo),
          setting("verify", verify)};
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t\r\n")));
  return text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
}

/// Removes and gives the text before the first `separator` that is outside brackets.
std::string_view takeUntil(std::string_view &text, char separator) {
  size_t end = 0;
  for (int depth = 0; end < text.size() && (depth > 0 || text[end] != separator); ++end)
    depth += int(text[end] == '[') - int(text[end] == ']');
  std::string_view head = text.substr(0, end);
  text.remove_prefix(std::min(text.size(), end + 1));
  return trimmed(head);
}

void choose(const Setting &setting, std::string_view value) {
  if (value.empty() || value == "true" || value == "1")
    value = setting.values[0] == "off" ? "on" : value;
  else if (value == "false" || value == "0")
    value = setting.values[0] == "off" ? "off" : value;
  if (auto found = std::ranges::find(setting.values, value); found != setting.values.end())
    return setting.set(found - setting.values.begin());
  std::string choices;
  for (std::string_view choice : setting.values)
    (choices += choices.empty() ? "" : ", ") += choice;
  throw Error("option " + std::string(setting.name) + " cannot be '" + std::string(value) +
              "'; its values are " + choices);
}

void apply(Options &options, std::string_view name, std::string_view value) {
  constexpr std::string_view kKeyed = "schedule[";
  if (name == "schedule" || (name.starts_with(kKeyed) && name.ends_with(']'))) {
    std::string key(
        name == "schedule" ? "*" : name.substr(kKeyed.size(), name.size() - kKeyed.size() - 1));
    if (value.empty())
      options.compile.schedules.erase(key);
    else
      options.compile.schedules[key] = value;
    return;
  }
  std::vector<Setting> settings = settingsOf(options.compile);
  settings.insert(settings.end(),
                  {setting("compile", options.mayCompile), setting("disk_cache", options.diskCache),
                   setting("tune", options.tune), setting("cuda_graph", options.cudaGraph),
                   setting("check_finite", options.checkFinite)});
  if (auto found = std::ranges::find(settings, name, &Setting::name); found != settings.end())
    return choose(*found, value);
  std::string names;
  for (const Setting &known : settings)
    (names += known.name) += ", ";
  throw Error("unknown option '" + std::string(name) + "'; the options are " + names +
              "schedule and schedule[KEY]");
}

} // namespace

Options parseOptions(std::string_view text, Options base) {
  while (!text.empty())
    if (std::string_view item = takeUntil(text, ','); !item.empty()) {
      std::string_view name = takeUntil(item, '=');
      apply(base, name, trimmed(item));
    }
  return base;
}

Options defaultOptions() {
  const char *text = std::getenv("SOLDER_OPTIONS");
  try {
    return parseOptions(text ? text : "", {});
  } catch (const Error &error) {
    throw Error(std::string("SOLDER_OPTIONS: ") + error.what());
  }
}

std::string formatOptions(const CompileOptions &options) {
  CompileOptions copy = options;
  std::string text;
  for (const Setting &setting : settingsOf(copy))
    (((text += text.empty() ? "" : ",") += setting.name) += '=') +=
        setting.values.at(setting.current);
  for (const auto &[key, schedule] : options.schedules)
    (text += key == "*" ? ",schedule=" : ",schedule[" + key + "]=") += schedule;
  return text;
}

} // namespace solder::jit
