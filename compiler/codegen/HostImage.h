#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace solder::codegen {

/// Turns LLVM modules into host code. One thread at a time may use one. Its functions throw
/// `Error`.
class HostCompiler {
public:
  enum class Goal : uint8_t {
    quickCompile, ///< For `cuda-sim`, whose kernels run on little data.
    fastCode,     ///< For `cpu`, whose kernels arrive already vectorized and unrolled.
  };

  /// `features` are as in `Target::hostFeatures`.
  HostCompiler(std::string features, Goal goal);
  ~HostCompiler();

  /// Gives `module` the host's triple and data layout, and optimizes it. This comes first.
  void optimize(llvm::Module &module) const;
  /// An encoded `runtime::host::Image`, whose entries are the functions with external linkage.
  std::string image(llvm::Module &module) const;
  std::string assembly(llvm::Module &module) const;

private:
  std::string features;
  Goal goal;
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace solder::codegen
