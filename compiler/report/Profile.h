#pragma once

// Each kernel's time beside its floor.

#include "compiler/jit/Program.h"
#include "compiler/report/LaunchTimes.h"

#include <solder/profile.h>

namespace solder::report {

Profile profile(jit::Program &program, const TimedCall &call);
/// For plans without their trace, whose kernels' bytes are those of `wholeTraffic`.
Profile profile(runtime::Dispatcher &plans, const TimedCall &call);

std::string tableOf(const Profile &profile);

} // namespace solder::report
