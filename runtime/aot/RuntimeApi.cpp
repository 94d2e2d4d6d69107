// The C API of libsolder-runtime.

#include "runtime/CBoundary.h"
#include "runtime/PerThread.h"
#include "runtime/PlanFile.h"
#include "runtime/aot/StoredProgram.h"
#include "runtime/file/Files.h"

#include <solder/error.h>
#include <solder/runtime.h>

using namespace solder::runtime;

struct SolderPlan {
  std::unique_ptr<StoredProgram> program;
};

namespace {

template <typename T> T *nonNull(T *pointer, const char *name) {
  if (!pointer)
    throw solder::Error(std::string("the argument '") + name + "' is null");
  return pointer;
}

SolderPlan *load(std::string_view bytes, const char *device) {
  std::vector<Plan> plans = readPlans(bytes);
  return new SolderPlan{
      StoredProgram::load(std::move(plans), device ? &Device::named(device) : nullptr)};
}

} // namespace

int solder_plan_load(const char *path, const char *device, SolderPlan **plan) {
  return statusOf([&] {
    *nonNull(plan, "plan") = nullptr;
    *plan = load(MappedFile(nonNull(path, "path")).bytes(), device);
  });
}

int solder_plan_load_bytes(const void *bytes, size_t size, const char *device, SolderPlan **plan) {
  return statusOf([&] {
    *nonNull(plan, "plan") = nullptr;
    *plan = load({static_cast<const char *>(nonNull(bytes, "bytes")), size}, device);
  });
}

int solder_plan_run(SolderPlan *plan, const DLTensor *inputs, size_t num_inputs,
                    const DLTensor *outputs, size_t num_outputs, void *stream) {
  return statusOf([&] {
    StoredProgram &program = *nonNull(plan, "plan")->program;
    auto [inputViews, outputViews] =
        viewsOf(program.signature(), program.device(), inputs, num_inputs, outputs, num_outputs);
    program.run(inputViews, outputViews, {.stream = stream});
  });
}

int solder_plan_synchronize(SolderPlan *plan, void *stream) {
  return statusOf([&] { nonNull(plan, "plan")->program->synchronize(stream); });
}

const char *solder_plan_describe(SolderPlan *plan) {
  auto &text = perThread<std::string, SolderPlan>();
  int status = statusOf([&] { text = nonNull(plan, "plan")->program->describe(); });
  return status == 0 ? text.c_str() : nullptr;
}

void solder_plan_destroy(SolderPlan *plan) { delete plan; }

const char *solder_plan_last_error(void) { return lastError(); }
