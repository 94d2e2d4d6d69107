#include "tools/solder/PlanListing.h"

#include "compiler/report/ExplanationText.h"
#include "compiler/report/Wording.h"
#include "runtime/Device.h"

#include <solder/error.h>

#include <algorithm>
#include <iomanip>

namespace solder::cli {
namespace {

void field(std::ostream &out, const char *label, const std::string &text) {
  out << "  " << std::left << std::setw(11) << label << trace::printable(text) << "\n";
}

std::string textOf(const runtime::Parameter &parameter, std::span<const std::string> symbols) {
  std::vector<std::string> sizes;
  for (const Formula &size : parameter.shape)
    sizes.push_back(size.str(symbols));
  return parameter.name + ": " + std::string(nameOf(parameter.dtype)) +
         (parameter.isScalar ? ", a number" : "[" + trace::listed(sizes) + "]");
}

bool holdsPtx(const runtime::Plan &plan) {
  return std::ranges::all_of(plan.modules, [](const runtime::Module &module) {
    return module.format == runtime::Module::Format::ptx;
  });
}

std::string targetOf(const runtime::Plan &plan) {
  if (plan.target.kind != runtime::Target::Kind::cuda)
    return std::string(runtime::nameOf(plan.target.kind));
  return "sm_" + std::to_string(plan.target.computeCapability) +
         (holdsPtx(plan) ? ", as PTX" : ", as machine code");
}

/// A guard is at least 0. With its constant on the other side, it reads as "rows <= 4096".
std::string guardText(const Formula &guard, std::span<const std::string> symbols) {
  const Formula variable = guard - guard.constantTerm();
  const std::string positive = variable.str(symbols), negative = (0 - variable).str(symbols);
  return positive.starts_with('-') ? negative + " <= " + std::to_string(guard.constantTerm())
                                   : positive + " >= " + std::to_string(-guard.constantTerm());
}

void listPlan(const runtime::Plan &plan, std::ostream &out) {
  const runtime::Signature &signature = plan.signature;
  for (const Formula &guard : plan.guards)
    field(out, "needs", guardText(guard, signature.symbols));
  std::vector<std::string> unaligned;
  const auto noteUnaligned = [&](const auto &parameters, const auto &layouts) {
    for (size_t i = 0; i < layouts.size(); ++i)
      if (layouts[i].alignment < 16 && !parameters[i].isScalar)
        unaligned.push_back(parameters[i].name);
  };
  noteUnaligned(signature.inputs, plan.arrangement.inputs);
  noteUnaligned(signature.outputs, plan.arrangement.outputs);
  if (!unaligned.empty())
    field(out, "unaligned", trace::listed(unaligned));
  for (const runtime::Launch &launch : plan.launches)
    field(out, "launch",
          launch.entry + ": " +
              report::gridText(launch, launch.blocks.str(signature.symbols), plan.target));
}

} // namespace

void listPlans(std::span<const runtime::Plan> plans, std::ostream &out) {
  const runtime::Signature &signature = plans.front().signature;
  out << trace::counted(std::ssize(plans), "plan") << "\n";
  for (const runtime::Parameter &input : signature.inputs)
    field(out, "input", textOf(input, signature.symbols));
  for (const runtime::Parameter &output : signature.outputs)
    field(out, "output", textOf(output, signature.symbols));
  for (size_t index = 0; index < plans.size(); ++index) {
    out << "\nplan " << index << ", for " << targetOf(plans[index]) << "\n";
    listPlan(plans[index], out);
  }
}

void dumpPlans(std::span<const runtime::Plan> plans, std::ostream &out) {
  if (!std::ranges::all_of(plans, holdsPtx))
    throw Error("the plan file holds machine code; dump its trace, or compile it with --arch");
  for (size_t index = 0; index < plans.size(); ++index) {
    out << "// plan " << index << ", for " << targetOf(plans[index]) << "\n";
    for (const runtime::Module &module : plans[index].modules)
      out << module.bytes;
  }
}

} // namespace solder::cli
