#include "tools/solder/ProgramFile.h"

#include "compiler/trace/Json.h"
#include "compiler/trace/Limits.h"
#include "runtime/PlanFile.h"
#include "tools/solder/Arguments.h"
#include "tools/solder/Files.h"

#include <solder/error.h>

namespace solder::cli {

ProgramFile::ProgramFile(const Settings &settings) : path(settings.programPath) {
  const InputFile file(path, trace::kMaxJsonBytes);
  within(path, [&] {
    if (runtime::isPlanFile(file.bytes()))
      plans = runtime::readPlans(file.bytes());
    else
      trace = trace::load(file.bytes());
  });
  if (!settings.options.empty())
    traceFor("--options");
  if (!settings.architectures.empty())
    traceFor("--arch");
}

trace::Trace &ProgramFile::traceFor(const std::string &what) {
  if (!trace)
    throw Error(what + " needs a trace, but " + path +
                " is a plan file, which is compiled already");
  return *trace;
}

} // namespace solder::cli
