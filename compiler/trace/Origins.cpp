#include "compiler/trace/Origins.h"

#include "compiler/trace/Names.h"
#include "compiler/trace/Wording.h"

#include <algorithm>
#include <map>
#include <set>

namespace solder::trace {
namespace {

/// The values of one field, without repeats or the empty one.
std::vector<std::string> distinct(std::span<const Origin> origins, std::string Origin::*field) {
  std::vector<std::string> values;
  std::set<std::string_view> seen = {""};
  for (const Origin &origin : origins)
    if (seen.insert(origin.*field).second)
      values.push_back(origin.*field);
  return values;
}

/// The scope that all the names lie in, with its last slash.
std::string commonScope(std::span<const std::string> names) {
  std::string_view common = names.front();
  for (const std::string &name : names)
    common = {common.begin(), std::ranges::mismatch(common, name).in1};
  return std::string(common.substr(0, common.rfind('/') + 1));
}

std::vector<std::string> runsOf(const std::set<unsigned> &lines) {
  std::vector<std::string> runs;
  for (auto line = lines.begin(); line != lines.end();) {
    const unsigned first = *line;
    unsigned last = first;
    while (++line != lines.end() && *line == last + 1)
      ++last;
    runs.push_back(std::to_string(first) + (last == first ? "" : "-" + std::to_string(last)));
  }
  return runs;
}

std::vector<std::string> sourcesUpTo(std::span<const Origin> origins, size_t mostFiles,
                                     size_t mostRuns) {
  std::map<std::string_view, std::set<unsigned>> lines;
  for (const Origin &origin : origins)
    if (origin.line != 0)
      lines[origin.file].insert(origin.line);
  const std::vector<std::string> files = distinct(origins, &Origin::file);
  std::vector<std::string> texts;
  for (const std::string &file : std::span(files).first(std::min(files.size(), mostFiles))) {
    const std::string runs = listed(runsOf(lines[file]), mostRuns);
    texts.push_back(printable(file) + (runs.empty() ? "" : ":" + runs));
  }
  if (files.size() > mostFiles)
    texts.push_back("and " + counted(int64_t(files.size() - mostFiles), "more file"));
  return texts;
}

} // namespace

std::vector<Origin> originsOf(const Trace &trace, std::span<const NodeId> ids) {
  std::vector<Origin> origins;
  std::set<std::tuple<std::string_view, std::string_view, unsigned, std::string_view>> seen = {
      {"", "", 0, ""}};
  for (const NodeId id : ids)
    if (const Origin *origin = trace.nodes.at(id).origin.get();
        origin && isOp(trace.nodes[id]) &&
        seen.emplace(origin->name, origin->file, origin->line, origin->scope).second)
      origins.push_back(*origin);
  return origins;
}

std::string pathsText(std::span<const Origin> origins, std::string Origin::*field,
                      size_t mostShown) {
  std::vector<std::string> names = distinct(origins, field);
  const std::string scope = names.size() > 1 ? commonScope(names) : "";
  for (std::string &name : names)
    name.erase(0, scope.size());
  const std::string list = listed(names, mostShown);
  return printable(scope.empty() ? list : scope + "{" + list + "}");
}

std::vector<std::string> sourceTexts(std::span<const Origin> origins) {
  return sourcesUpTo(origins, /*mostFiles=*/6, /*mostRuns=*/12);
}

std::string placeOf(std::span<const Origin> origins) {
  std::string text;
  for (const std::string &source : sourcesUpTo(origins, /*mostFiles=*/2, /*mostRuns=*/3))
    text += (text.empty() ? " at " : "; ") + source;
  const std::string scopes = pathsText(origins, &Origin::scope, /*mostShown=*/3);
  return scopes.empty() ? text : text + " in " + scopes;
}

std::string placeOf(const Origin *origin) { return origin ? placeOf(std::span(origin, 1)) : ""; }

std::string describeOp(const Node &node) {
  const std::string op(nameOf(node.op)), place = placeOf(node.origin.get());
  const bool hasOnlyName = place.empty() && node.origin && !node.origin->name.empty();
  return op + (hasOnlyName ? " " + quote(node.origin->name) : place);
}

} // namespace solder::trace
