#include "compiler/report/ExplanationJson.h"

#include <nlohmann/json.hpp>

namespace solder::report {
namespace {

using Json = nlohmann::ordered_json;

Json orNull(const std::string &text) { return text.empty() ? Json() : Json(text); }

Json jsonOf(const trace::Origin &origin) {
  return {{"name", orNull(origin.name)},
          {"scope", orNull(origin.scope)},
          {"file", orNull(origin.file)},
          {"line", origin.line == 0 ? Json() : Json(origin.line)}};
}

Json jsonOf(const ExplainedKernel &kernel, const trace::Trace &trace) {
  Json origins = Json::array();
  for (const trace::Origin &origin : kernel.origins)
    origins.push_back(jsonOf(origin));
  return {{"name", kernel.name},
          {"ops", opNamesOf(kernel, trace)},
          {"origins", origins},
          {"space", kernel.space},
          {"bytes_read", kernel.bytesRead},
          {"bytes_written", kernel.bytesWritten},
          {"estimated_seconds", double(kernel.nanoseconds) / 1e9},
          {"schedule", kernel.schedule},
          {"blocks", kernel.blocks},
          {"threads", kernel.launch.threads},
          {"cluster_blocks", kernel.launch.clusterBlocks},
          {"shared_bytes", kernel.launch.sharedBytes},
          {"cooperative", kernel.launch.isCooperative},
          {"uses", kernel.mechanisms},
          {"ends", kernel.endings},
          {"tuning_key", orNull(kernel.tuningKey)},
          {"candidates", kernel.candidates}};
}

} // namespace

std::string jsonText(const Explanation &explanation) {
  Json sizes = Json::object(), kernels = Json::array();
  for (size_t symbol = 0; symbol < explanation.sizes.size(); ++symbol)
    sizes[explanation.trace->signature.symbols[symbol]] = explanation.sizes[symbol];
  for (const ExplainedKernel &kernel : explanation.kernels)
    kernels.push_back(jsonOf(kernel, *explanation.trace));
  const Json whole = {{"device", orNull(explanation.device)},
                      {"model", explanation.target.model},
                      {"sizes", sizes},
                      {"bytes_read", explanation.bytesRead},
                      {"bytes_written", explanation.bytesWritten},
                      {"temporary_bytes", explanation.temporaryBytes},
                      {"kernels", kernels}};
  return whole.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

} // namespace solder::report
