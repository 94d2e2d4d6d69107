#include "tools/solder/Intermediates.h"

#include "compiler/trace/Builder.h"
#include "compiler/trace/Json.h"
#include "tools/solder/Arguments.h"

#include <solder/error.h>

#include <set>

namespace solder::cli {

void addPrintedValues(trace::Trace &trace, const Settings &settings) {
  std::vector<std::string> names = trace::nodeNames(trace);
  std::set<trace::NodeId> chosen;
  for (trace::NodeId id = 0; id < std::ssize(names); ++id) {
    const trace::Node &node = trace.nodes[id];
    if (node.op == trace::Op::constant || node.isResize)
      names[id].clear(); // The user gave it none.
    else if (settings.printsAll && node.op != trace::Op::input && !node.isInCombiner)
      chosen.insert(id);
  }
  for (const std::string &name : settings.printed) {
    within("--print " + name, [&] {
      if (name.empty())
        throw Error("expected a value's name");
      const auto id = trace::NodeId(indexOf(name, names, "value"));
      if (trace.nodes[id].isInCombiner)
        throw Error("a value from inside a scan's combiner has no elements outside it");
      chosen.insert(id);
    });
  }
  for (const trace::NodeId output : trace.outputs)
    chosen.erase(output);
  for (const trace::NodeId id : chosen) {
    trace.outputs.push_back(id);
    trace.signature.outputs.push_back({names[id], trace.nodes[id].dtype, trace.nodes[id].shape});
  }
}

} // namespace solder::cli
