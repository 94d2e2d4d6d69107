#include "compiler/api/Profile.h"

#include "compiler/report/Profile.h"

#include <ostream>

namespace solder {

Profile detail::profileOf(jit::Program &program, const Call &call) {
  constexpr double kSeconds = 0.1;
  StreamState &state = Access::state(currentStream(program.device()));
  const runtime::Capture capture = state.enter();
  if (capture)
    throw Error("profile: nothing can be timed while the stream is capturing a graph");
  for (Allocation *allocation : call.read)
    allocation->useIn(state, capture);
  return report::profile(program, {call.inputs, call.outputs, state.handle, kSeconds});
}

std::ostream &operator<<(std::ostream &out, const Profile &profile) {
  return out << report::tableOf(profile);
}

} // namespace solder
