#include "compiler/jit/CompileLog.h"

#include "compiler/jit/Options.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/Names.h"
#include "compiler/trace/Origins.h"
#include "compiler/trace/Wording.h"

#include <solder/error.h>

#include <algorithm>
#include <cstdio>
#include <deque>
#include <numeric>
#include <sstream>

namespace solder::jit {
namespace {

using trace::counted;
using trace::isOp;
using trace::Node;
using trace::NodeId;
using trace::Op;
using trace::Trace;

struct Earlier {
  int number;
  Trace trace;
  std::string device, options;
};

std::string typeOf(const Node &node, const Trace &trace) {
  std::string sizes;
  for (const Formula &size : node.shape)
    sizes += (sizes.empty() ? "" : ", ") + size.str(trace.signature.symbols);
  return std::string(nameOf(node.dtype)) + (node.isWeak ? " number" : "[" + sizes + "]");
}

std::string forFirstUser(const Trace &trace, NodeId id) {
  const auto user = std::ranges::find_if(
      trace.nodes, [&](const Node &node) { return std::ranges::count(node.args, id) > 0; });
  return user == trace.nodes.end() ? "" : ", for " + trace::describeOp(*user);
}

/// How many of two traces' ops are the same, from the start and from the end.
size_t likeness(const Trace &a, const Trace &b) {
  std::array<std::vector<const Node *>, 2> ops;
  for (const Trace *each : {&a, &b})
    for (const Node &node : each->nodes)
      if (isOp(node))
        ops[each == &b ? 1 : 0].push_back(&node);
  const auto isSame = [](const Node *x, const Node *y) {
    const auto lineOf = [](const Node *node) { return node->origin ? node->origin->line : 0; };
    return x->op == y->op && lineOf(x) == lineOf(y);
  };
  const auto &[first, second] = ops;
  const auto head = std::ranges::mismatch(first, second, isSame).in1 - first.begin();
  const auto tail =
      std::mismatch(first.rbegin(), first.rend(), second.rbegin(), second.rend(), isSame).first -
      first.rbegin();
  return std::min({size_t(head + tail), first.size(), second.size()});
}

size_t countEqualNodes(const Trace &a, const Trace &b) {
  size_t count = 0;
  for (size_t id = 0; id < std::min(a.nodes.size(), b.nodes.size()); ++id)
    count += size_t(compileAlike(a.nodes[id], b.nodes[id]));
  return count;
}

std::string firstDifference(const Trace &was, const Trace &now) {
  for (NodeId id = 0; id < std::min(std::ssize(was.nodes), std::ssize(now.nodes)); ++id) {
    const Node &old = was.nodes[id], &node = now.nodes[id];
    if (compileAlike(old, node))
      continue;
    if (old.op == Op::input && node.op == Op::input)
      return "input " + std::to_string(std::get<int64_t>(node.value)) + " was " + typeOf(old, was) +
             " and is now " + typeOf(node, now) + forFirstUser(now, id);
    if (old.op == Op::constant && node.op == Op::constant)
      return "the constant " + trace::scalarText(old.value) + " is now " +
             trace::scalarText(node.value) + forFirstUser(now, id);
    if (old.op != node.op)
      return "it has " + trace::describeOp(node) + (isOp(node) ? "" : forFirstUser(now, id)) +
             " where that had " + trace::describeOp(old);
    if (typeOf(old, was) != typeOf(node, now))
      return trace::describeOp(node) + " gave " + typeOf(old, was) + " and now gives " +
             typeOf(node, now);
    return trace::describeOp(node) + " has other " +
           (old.args == node.args ? "attributes" : "arguments");
  }
  if (now.nodes.size() > was.nodes.size())
    return "it goes on with " + trace::describeOp(now.nodes[was.nodes.size()]);
  return now.nodes.size() < was.nodes.size() || now.outputs != was.outputs ? "it has other outputs"
                                                                           : "";
}

/// The settings of `now` that `was` lacks. Both are from `formatOptions`.
std::string changedOptions(const std::string &was, const std::string &now) {
  std::string changed;
  std::istringstream settings(now);
  for (std::string setting; std::getline(settings, setting, ',');)
    if (("," + was + ",").find("," + setting + ",") == std::string::npos)
      changed += " " + setting;
  return changed;
}

class History {
public:
  static History &instance() {
    static auto *history = new History;
    return *history;
  }

  /// Gives its number, and why it was needed.
  std::pair<int, std::string> add(const Miss &miss) {
    Earlier now{0, miss.trace, miss.device.name(), formatOptions(miss.options)};
    const std::vector<runtime::ExecutableRef> plans = miss.family.plans.all();
    std::lock_guard lock(mutex);
    now.number = ++count;
    const std::string reason = plans.empty()
                                   ? compare(now)
                                   : "these ops have " + counted(std::ssize(plans), "plan") +
                                         ", but " + plans.back()->matcher().whyUnfit(miss.call);
    if (recent.size() == kMostRecent)
      recent.pop_back();
    recent.push_front(std::move(now));
    return {count, reason};
  }

private:
  static constexpr size_t kMostRecent = 64;

  std::string compare(const Earlier &now) const {
    const auto alike = [&](const Earlier &x) {
      return std::pair(likeness(x.trace, now.trace), countEqualNodes(x.trace, now.trace));
    };
    const auto nearest = std::ranges::max_element(recent, {}, alike);
    if (nearest == recent.end() ||
        2 * alike(*nearest).first <= size_t(std::ranges::count_if(now.trace.nodes, isOp)))
      return "these ops are new";
    std::string difference = firstDifference(nearest->trace, now.trace);
    if (difference.empty())
      difference = nearest->device != now.device ? "that was for " + nearest->device
                   : nearest->options != now.options
                       ? "the options differ:" + changedOptions(nearest->options, now.options)
                       : "that has left the cache, or was for another tuning or part of the GPU";
    return "it is like plan " + std::to_string(nearest->number) + ", but " + difference;
  }

  runtime::Mutex mutex;
  std::deque<Earlier> recent;
  int count = 0;
};

} // namespace

bool logsCompilations() {
  const char *value = std::getenv("SOLDER_LOG");
  const std::string_view topic = value ? value : "";
  if (!topic.empty() && topic != "compiles")
    throw Error("SOLDER_LOG cannot be " + trace::quote(topic) + "; its only value is compiles");
  return !topic.empty();
}

void log(const Miss &miss) {
  const auto [number, reason] = History::instance().add(miss);
  std::vector<NodeId> all(miss.trace.nodes.size());
  std::iota(all.begin(), all.end(), 0);
  const std::string what = counted(std::ranges::count_if(miss.trace.nodes, isOp), "op") +
                           trace::placeOf(trace::originsOf(miss.trace, all)) + ", as " +
                           counted(std::ssize(miss.plan.kernels), "kernel") + " on " +
                           miss.device.name();
  std::fprintf(stderr, "solder: plan %d %s in %.1f ms: %s\n  because %s\n", number,
               miss.isFromDisk ? "read from disk" : "compiled",
               std::chrono::duration<double, std::milli>(miss.time).count(), what.c_str(),
               reason.c_str());
}

} // namespace solder::jit
