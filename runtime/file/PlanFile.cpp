#include "runtime/PlanFile.h"
#include "runtime/file/Archive.h"
#include "runtime/file/PlanChecks.h"

#include <solder/error.h>

namespace solder::runtime {
namespace {

constexpr std::string_view kMagic = "SOLDPLAN";
constexpr uint32_t kVersion = 2;

void checkPlans(std::span<const Plan> plans) {
  if (plans.empty())
    throw Error("it holds no plan");
  std::string signature = Writer()(plans[0].signature).bytes;
  for (const Plan &plan : plans) {
    if (Writer()(plan.signature).bytes != signature)
      throw Error("its plans differ in their inputs or outputs");
    validate(plan);
  }
}

} // namespace

std::string writePlans(std::span<const Plan> plans) {
  try {
    checkPlans(plans);
  } catch (const Error &error) {
    throw Error(std::string("cannot write the plan file: ") + error.what());
  }
  Writer writer;
  writer(plans.size());
  for (const Plan &plan : plans)
    writer(plan);
  return sealPlans(writer.bytes);
}

std::string sealPlans(std::string_view payload) { return seal(kMagic, kVersion, payload); }

bool isPlanFile(std::string_view bytes) { return bytes.starts_with(kMagic); }

std::vector<Plan> readPlans(std::string_view bytes) {
  try {
    std::vector<Plan> plans;
    std::string_view payload = unseal(kMagic, kVersion, bytes);
    auto structs = versionOf(bytes) == 1 ? Reader::Structs::positional : Reader::Structs::numbered;
    Reader(payload, structs)(plans).expectEnd();
    checkPlans(plans);
    return plans;
  } catch (const Error &error) {
    throw Error(std::string("cannot read the plan file: ") + error.what());
  }
}

} // namespace solder::runtime
