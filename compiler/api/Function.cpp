#include "compiler/api/Claim.h"
#include "compiler/api/Numbers.h"
#include "compiler/api/Profile.h"
#include "compiler/api/Specializer.h"
#include "compiler/report/ExplanationJson.h"
#include "compiler/report/ExplanationText.h"
#include "compiler/trace/Json.h"
#include "compiler/trace/Promotion.h"

#include <algorithm>

namespace solder {

using namespace detail;

class Function::Impl {
public:
  /// A call, and the program that serves it.
  struct Bound {
    Bound(Impl &function, Tensors inputs, Tensors outputs) : call(inputs.size(), outputs.size()) {
      call.fixed = Access::fixed(inputs);
      std::vector<bool> isTemporary;
      if (!std::all_of(inputs.begin(), inputs.end(), isReady)) {
        for (const Tensor &input : inputs)
          isTemporary.push_back(!isReady(input) && Access::handle(input).use_count() == 1 &&
                                Access::areTemporaries(inputs));
        eval(inputs);
      }
      for (const Tensor &input : inputs) {
        if (const auto &scalar = Access::scalar(input))
          call.addScalar(Access::view(*scalar));
        else if (input.is_stored())
          call.addInput(*Access::handle(input)->stored());
        else // Arithmetic on numbers, which must stay weak.
          call.addScalar(call.keep(storedOf(input, &runtime::Device::named("cpu"))).view());
      }
      for (const Tensor &output : outputs) {
        if (!output.is_stored())
          output.data();
        call.addOutput(*Access::handle(output)->stored());
      }
      variant = function.loaded ? function.loaded : function.variantFor(call);
      program = &variant->complete(call);
      if (function.loaded)
        convertScalars();
      if (!variant->targets.empty())
        addTargets(inputs, isTemporary);
    }

    /// What the body assigns to follows the outputs, so those are allocated now if none were given.
    void addTargets(Tensors inputs, const std::vector<bool> &isTemporary) {
      const size_t own = program->signature().outputs.size() - variant->targets.size();
      if (!call.outputs.empty() && call.outputs.size() != own)
        throw Error("the compiled function has " + std::to_string(own) + " outputs, not " +
                    std::to_string(call.outputs.size()));
      std::vector<StoredRef> given(own);
      for (const auto &[captured, parameter] : variant->targets) {
        if (!captured && !isTemporary.empty() && isTemporary[parameter])
          throw Error("the compiled function assigns to input " + std::to_string(parameter) +
                      ", which is a temporary value, so nothing would see the write");
        given.push_back(captured ? captured : handleOf(inputs.begin()[parameter]).stored());
      }
      results = variant->allocateOutputs(call, given);
      written.assign(results.end() - std::ssize(variant->targets), results.end());
      results.resize(results.size() - written.size());
    }

    /// Runs, once the pending values that read `overwritten` have their own copies.
    void run(Tensors overwritten) {
      Value::preserveReads(Claim(nullptr, Read::of(overwritten)).overwritten(),
                           [](const Value &) { return true; });
      variant->run(call);
    }

    static bool isReady(const Tensor &tensor) {
      return Access::scalar(tensor) || tensor.is_stored();
    }

    /// Gives each number the dtype that a loaded trace declares for it.
    void convertScalars() {
      const auto &parameters = program->signature().inputs;
      for (size_t i = 0; i < std::min(parameters.size(), call.inputs.size()); ++i) {
        const runtime::Parameter &parameter = parameters[i];
        runtime::TensorView &input = call.inputs[i];
        if (parameter.isScalar != bool(call.isScalar[i]))
          throw Error("input " + trace::quote(parameter.name) + " must be " +
                      (parameter.isScalar ? "a number, not a tensor" : "a tensor, not a number"));
        if (!parameter.isScalar)
          continue;
        trace::Scalar number = loadElement(input.data, input.dtype);
        bool isOtherKind = parameter.dtype == DType::boolean
                               ? input.dtype != DType::boolean
                               : isFloat(input.dtype) && !isFloat(parameter.dtype);
        if (isOtherKind || !trace::holds(parameter.dtype, number))
          throw Error("the number for input " + trace::quote(parameter.name) + " doesn't fit its " +
                      std::string(nameOf(parameter.dtype)));
        input = {call.scalarSlot(), parameter.dtype};
        storeElement(input.data, input.dtype, number);
      }
    }

    Call call;
    std::shared_ptr<Variant> variant;
    jit::Program *program;
    /// Only for a function that assigns: its new outputs, and what it assigns to.
    std::vector<Tensor> results, written;
  };

  Impl(PackedBody body, const Options &options) : body(std::move(body.call)), traces(options) {}

  const std::function<Packed(Packed)> body;
  /// The only variant of a function that has no body.
  std::shared_ptr<Variant> loaded;

private:
  std::shared_ptr<Variant> variantFor(const Call &call) {
    std::shared_ptr<Variant> variant = traces.find(call);
    return variant ? variant : traces.add(call, [this](Tracing &tracing) { trace(tracing); });
  }

  void trace(Tracing &tracing) const {
    std::vector<Tensor> parameters;
    for (trace::NodeId id : tracing.parameters) {
      auto value = makeValue(tracing.builder.node(id));
      value->device = tracing.device;
      value->tracing = tracing.id;
      parameters.push_back(tensorOf(std::move(value)));
    }
    std::vector<ValueRef> roots;
    const Packed results = body({parameters, tracing.fixed.inputs});
    for (const Tensor &result : results.tensors)
      roots.push_back(valueOf(result));
    tracing.fixed.results = results.fixed;
    for (const Tensor &value : std::exchange(tracing.assigned, {}))
      roots.push_back(handleOf(value).pendingValue());

    Graph graph(roots, Graph::Numbers::constants);
    std::vector<trace::NodeId> captures;
    for (const Graph::Input &input : graph.inputs()) {
      captures.push_back(addInput(tracing.builder, *input.stored));
      tracing.captures.push_back(input.stored);
    }
    graph.replay(tracing.builder, captures, tracing.parameters);
    tracing.device = graph.device() ? graph.device() : tracing.device;
    for (const WriteTarget &target : tracing.targets)
      tracing.device =
          tracing.device || !target.captured ? tracing.device : target.captured->device;
  }

  Specializer traces;
};

Function::Function(Body body, const Options &options) {
  if (!body)
    throw Error("compile: the function is empty");
  auto call = [body = std::move(body)](const Packed &inputs) {
    return Packed{body(inputs.tensors)};
  };
  impl = std::make_shared<Impl>(PackedBody{std::move(call)}, options);
}

Function::Function(PackedBody body, const Options &options)
    : impl(std::make_shared<Impl>(std::move(body), options)) {}

Function Function::load(std::string_view trace, Device device, const Options &options) {
  auto impl = std::make_shared<Impl>(PackedBody(), options);
  impl->loaded = std::make_shared<Variant>(trace::load(trace), Access::impl(device),
                                           programOptionsOf(options));
  return Function(std::move(impl));
}

std::vector<Tensor> Function::run(Tensors inputs) const { return run_packed(inputs).tensors; }

Packed Function::run_packed(Tensors inputs) const {
  // Inside another compiled function, its ops join that one's.
  if (Tracing::current() && impl->body)
    return impl->body({{inputs.begin(), inputs.end()}, std::string(Access::fixed(inputs))});
  Impl::Bound bound(*impl, inputs, {});
  if (!bound.written.empty()) {
    bound.run(bound.written);
    return {std::move(bound.results), bound.variant->fixed.results};
  }
  std::vector<Tensor> outputs = bound.variant->allocateOutputs(bound.call);
  bound.variant->run(bound.call);
  return {std::move(outputs), bound.variant->fixed.results};
}

void Function::run(Tensors inputs, Tensors outputs) const {
  if (Tracing::current())
    throw Error("inside a compiled function, take another one's results and `assign` them");
  if (Access::areTemporaries(outputs))
    for (const Tensor &output : outputs)
      checkWriteIsSeen("run", output);
  Impl::Bound bound(*impl, inputs, outputs);
  if (bound.written.empty())
    return bound.run(outputs);
  bound.written.insert(bound.written.end(), outputs.begin(), outputs.end());
  bound.run(bound.written);
}

void Function::warm_up(Tensors inputs, Tensors outputs) const {
  Impl::Bound bound(*impl, inputs, outputs);
  bound.program->warmUp(bound.call.inputs, bound.call.outputs,
                        currentStream(*bound.call.device).handle());
}

size_t Function::workspace_bytes(Tensors inputs, Tensors outputs) const {
  Impl::Bound bound(*impl, inputs, outputs);
  return bound.program->workspaceBytes(bound.call.inputs, bound.call.outputs,
                                       currentStream(*bound.call.device).handle());
}

std::string Function::explain(Tensors inputs, Tensors outputs) const {
  Impl::Bound bound(*impl, inputs, outputs);
  return report::briefText(report::explain(*bound.program, bound.call.inputs, bound.call.outputs,
                                           report::Figures::ofPlan));
}

std::string Function::explain_json(Tensors inputs, Tensors outputs) const {
  Impl::Bound bound(*impl, inputs, outputs);
  return report::jsonText(report::explain(*bound.program, bound.call.inputs, bound.call.outputs,
                                          report::Figures::ofCall));
}

Profile Function::profile(Tensors inputs, Tensors outputs) const {
  Impl::Bound bound(*impl, inputs, outputs);
  return profileOf(*bound.program, bound.call);
}

std::string Function::save_trace(Tensors inputs) const {
  return trace::save(Impl::Bound(*impl, inputs, {}).program->trace());
}

} // namespace solder
