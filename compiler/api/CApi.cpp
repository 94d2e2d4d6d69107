#include "compiler/jit/Program.h"
#include "compiler/report/ExplanationText.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/Names.h"
#include "runtime/CBoundary.h"
#include "runtime/IndexErrors.h"
#include "runtime/PerThread.h"

#include <solder/c_api.h>
#include <solder/error.h>
#include <solder/settings.h>

#include <algorithm>

using namespace solder;
using runtime::statusOf;
using runtime::Views;

struct SolderProgram {
  SolderProgram(trace::Trace trace, runtime::Device &device, jit::Options options)
      : program(std::move(trace), device, std::move(options)) {
    inputsOnly.inputs = program.signature().inputs;
  }

  /// The tensors of a run that is only described, which may leave out its outputs.
  std::pair<Views, Views> describe(const DLTensor *inputs, size_t inputCount,
                                   const DLTensor *outputs, size_t outputCount) const {
    return runtime::viewsOf(outputCount == 0 ? inputsOnly : program.signature(), program.device(),
                            inputs, inputCount, outputs, outputCount);
  }

  jit::Program program;
  runtime::Signature inputsOnly;
  std::optional<runtime::Allocator> allocator;
};

namespace {

template <typename T> T *required(T *pointer, const char *name) {
  if (!pointer)
    throw Error(std::string(name) + " is null");
  return pointer;
}

/// Keeps what `make` gives until this thread's next call from the same place. Null if it throws.
template <typename Make> const char *textOf(const Make &make) {
  auto &text = runtime::perThread<std::string, Make>();
  return statusOf([&] { text = make(); }) == 0 ? text.c_str() : nullptr;
}

} // namespace

int solder_program_create(const char *trace_json, const char *device, SolderProgram **program) {
  return solder_program_create_with_options(trace_json, device, nullptr, program);
}

int solder_program_create_with_options(const char *trace_json, const char *device,
                                       const char *options, SolderProgram **program) {
  return statusOf([&] {
    *required(program, "program") = nullptr;
    trace::Trace trace = trace::load(required(trace_json, "trace_json"));
    *program = new SolderProgram(std::move(trace), runtime::Device::named(device ? device : ""),
                                 jit::parseOptions(options ? options : "", jit::defaultOptions()));
  });
}

void solder_program_destroy(SolderProgram *program) { delete program; }

int solder_program_run(SolderProgram *program, const DLTensor *inputs, size_t num_inputs,
                       const DLTensor *outputs, size_t num_outputs, void *stream) {
  return solder_program_run_in_workspace(program, inputs, num_inputs, outputs, num_outputs, nullptr,
                                         0, stream);
}

int solder_program_run_in_workspace(SolderProgram *program, const DLTensor *inputs,
                                    size_t num_inputs, const DLTensor *outputs, size_t num_outputs,
                                    void *workspace, size_t workspace_bytes, void *stream) {
  return statusOf([&] {
    jit::Program &jit = required(program, "program")->program;
    auto [in, out] =
        runtime::viewsOf(jit.signature(), jit.device(), inputs, num_inputs, outputs, num_outputs);
    jit.run(
        in, out,
        {stream, workspace, workspace_bytes, program->allocator ? &*program->allocator : nullptr});
  });
}

int solder_program_synchronize(SolderProgram *program, void *stream) {
  return statusOf([&] { required(program, "program")->program.synchronize(stream); });
}

int solder_program_poll(SolderProgram *program) {
  return statusOf([&] {
    required(program, "program");
    runtime::reportIndexErrors();
  });
}

const char *solder_program_plan(SolderProgram *program) {
  return textOf([&] { return required(program, "program")->program.describe(); });
}

int solder_program_describe_outputs(SolderProgram *program, const DLTensor *inputs,
                                    size_t num_inputs, DLTensor *outputs, size_t num_outputs) {
  return statusOf([&] {
    Views in = required(program, "program")->describe(inputs, num_inputs, nullptr, 0).first;
    const runtime::Signature &signature = program->program.signature();
    if (num_outputs != signature.outputs.size())
      throw Error("the program has " + std::to_string(signature.outputs.size()) + " outputs, not " +
                  std::to_string(num_outputs));
    std::vector<int64_t> sizes = runtime::bindSizes(signature, in);
    // The last call's shapes may be among this one's inputs, so they are replaced only now.
    auto &shapes = runtime::perThread<std::vector<std::vector<int64_t>>, SolderProgram>();
    shapes.resize(num_outputs);
    for (size_t i = 0; i < num_outputs; ++i) {
      shapes[i] = runtime::evaluateShape(signature.outputs[i], sizes);
      required(outputs, "outputs")[i] = {.device = runtime::toDLPack(program->program.device()),
                                         .ndim = int(shapes[i].size()),
                                         .dtype = runtime::toDLPack(signature.outputs[i].dtype),
                                         .shape = shapes[i].data()};
    }
  });
}

int solder_program_warm_up(SolderProgram *program, const DLTensor *inputs, size_t num_inputs,
                           const DLTensor *outputs, size_t num_outputs, void *stream) {
  return statusOf([&] {
    auto [in, out] =
        required(program, "program")->describe(inputs, num_inputs, outputs, num_outputs);
    program->program.warmUp(in, out, stream);
  });
}

int solder_program_workspace_bytes(SolderProgram *program, const DLTensor *inputs,
                                   size_t num_inputs, const DLTensor *outputs, size_t num_outputs,
                                   size_t *bytes) {
  return statusOf([&] {
    auto [in, out] =
        required(program, "program")->describe(inputs, num_inputs, outputs, num_outputs);
    *required(bytes, "bytes") = program->program.workspaceBytes(in, out);
  });
}

const char *solder_program_explain(SolderProgram *program, const DLTensor *inputs,
                                   size_t num_inputs, const DLTensor *outputs, size_t num_outputs) {
  return textOf([&] {
    auto [in, out] =
        required(program, "program")->describe(inputs, num_inputs, outputs, num_outputs);
    return report::briefText(report::explain(program->program, in, out, report::Figures::ofPlan),
                             report::Candidates::shown);
  });
}

int solder_program_set_allocator(SolderProgram *program, const SolderAllocator *allocator) {
  return statusOf([&] {
    if (allocator && (!allocator->allocate || !allocator->free))
      throw Error("the allocator needs both `allocate` and `free`");
    required(program, "program")->allocator.reset();
    if (allocator)
      program->allocator = {std::bind_front(allocator->allocate, allocator->context),
                            std::bind_front(allocator->free, allocator->context)};
  });
}

int solder_counter(const char *name, int64_t *value) {
  return statusOf([&] {
    // In the order of `Counter`.
    static constexpr std::array<std::string_view, 7> kNames = {
        "compilations", "memory_hits",     "disk_hits",   "launches",
        "allocations",  "bytes_allocated", "bytes_in_use"};
    const auto *found = std::ranges::find(kNames, required(name, "name"));
    if (found == kNames.end())
      throw Error("unknown counter " + trace::quote(name) + trace::suggest(name, kNames));
    *required(value, "value") = counter(Counter(found - kNames.begin()));
  });
}

int solder_set_cpu_threads(int limit) {
  return statusOf([&] { set_cpu_threads(limit); });
}

const char *solder_devices() {
  return textOf([] {
    std::string list;
    for (const std::string &name : runtime::Device::present())
      list += (list.empty() ? "" : " ") + name;
    return list;
  });
}

const char *solder_version() { return version(); }
const char *solder_last_error() { return runtime::lastError(); }
