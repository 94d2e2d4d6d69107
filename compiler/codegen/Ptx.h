#pragma once

#include <memory>
#include <string>

namespace llvm {
class Module;
class TargetMachine;
} // namespace llvm

namespace solder::codegen {

/// Turns LLVM modules into PTX. One thread at a time may use one. Its functions throw `Error`.
class PtxCompiler {
public:
  /// `version` is that of PTX, times ten. The lower it is, the older the drivers that take it.
  PtxCompiler(int computeCapability, int version, bool isForOneArchitecture);
  ~PtxCompiler();

  /// Links in the libdevice functions that `module` calls, and optimizes it. This comes first.
  void optimize(llvm::Module &module) const;
  std::string assembly(llvm::Module &module) const;

private:
  std::unique_ptr<llvm::TargetMachine> machine;
};

} // namespace solder::codegen
