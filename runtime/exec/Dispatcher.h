#pragma once

#include "runtime/Mutex.h"
#include "runtime/SiteTags.h"
#include "runtime/exec/PlanList.h"

namespace solder::runtime {

/// Takes calls to the plans that suit them. A subclass says where a missing plan comes from. Every
/// method is thread-safe.
class Dispatcher {
public:
  enum class Purpose : uint8_t { run, query, warmUp };

  Dispatcher(const Dispatcher &) = delete;
  Dispatcher &operator=(const Dispatcher &) = delete;
  virtual ~Dispatcher();

  const Signature &signature() const { return declared; }
  Device &device() const { return owner; }

  /// Like `prepare`, it first reports an index out of range that this thread's kernels have met.
  void run(Views inputs, Views outputs, const RunOptions &options);
  /// The binding for tensors that are only described. It is empty if no output has an element. A
  /// warm-up also pins the plan and reserves its workspaces.
  Binding prepare(Views inputs, Views outputs, Purpose purpose, Stream stream = nullptr);
  /// Waits for the stream, and reports an index out of range.
  void synchronize(Stream stream);
  /// The last run, as a JSON object.
  std::string describe() const;

protected:
  /// `signature` must outlive this.
  Dispatcher(const Signature &signature, Device &device);

  /// Gives a plan that is valid for a call which none of `plans` fits well, or throws.
  virtual ExecutableRef obtain(const Operands &operands, Purpose purpose, Stream stream) = 0;
  /// Gives another plan for a call whose usual one is too large for the part of the GPU that runs
  /// `stream`, or throws. It is asked again, with a yet smaller target, if that one is too.
  virtual ExecutableRef obtainSmaller(const Operands &operands, const Target &smaller,
                                      Purpose purpose, Stream stream) = 0;
  /// How an error names a site. A plan may have been compiled for an equal trace from elsewhere.
  virtual std::string textOf(const Site &site) const { return site.text; }
  /// The call's sizes and layouts, for an error message.
  static std::string callText(const Operands &operands);

  PlanList plans;

private:
  struct Caller;
  std::unique_ptr<Caller> takeCaller();
  void choosePlan(Caller &caller, Purpose purpose, Stream stream);

  const Signature &declared;
  Device &owner;
  SiteTags sites;

  mutable Mutex mutex;
  /// One for each call that has been in progress at the same time, the latest last.
  std::vector<std::unique_ptr<Caller>> idle;
  /// The last run. The caller is only compared, to skip the copy while nothing changes.
  const Caller *lastCaller = nullptr;
  ExecutableRef lastPlan;
  std::vector<int64_t> lastSymbols;
};

} // namespace solder::runtime
