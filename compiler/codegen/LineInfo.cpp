#include "compiler/codegen/LineInfo.h"

#include <llvm/BinaryFormat/Dwarf.h>
#include <mlir/Dialect/LLVMIR/LLVMDialect.h>

using namespace mlir;
using namespace mlir::LLVM;

namespace solder::codegen {
namespace {

FileLineColLoc lineOf(Operation *op) { return op->getLoc()->findInstanceOf<FileLineColLoc>(); }

/// ptxas reads no escapes, so what would need one is replaced.
DIFileAttr fileOf(FileLineColLoc line) {
  std::string path = line.getFilename().str();
  std::ranges::replace_if(
      path, [](char c) { return c < ' ' || c > '~' || c == '"' || c == '\\'; }, '?');
  return DIFileAttr::get(line.getContext(), path, "");
}

} // namespace

void addLineInfo(ModuleOp module) {
  Builder b(module);
  const auto fresh = [&] { return DistinctAttr::create(b.getUnitAttr()); };
  DICompileUnitAttr unit;
  for (auto function : module.getOps<LLVMFuncOp>()) {
    FileLineColLoc line;
    function.walk([&](Operation *op) { line = line ? line : lineOf(op); });
    if (!line || function.isExternal())
      continue;
    const DIFileAttr file = fileOf(line);
    if (!unit)
      unit =
          DICompileUnitAttr::get(fresh(), llvm::dwarf::DW_LANG_C, file, b.getStringAttr("Solder"),
                                 /*isOptimized=*/true, DIEmissionKind::DebugDirectivesOnly);
    const auto scope = DISubprogramAttr::get(
        b.getContext(), fresh(), unit, file, function.getNameAttr(), function.getNameAttr(), file,
        line.getLine(), line.getLine(),
        DISubprogramFlags::Definition | DISubprogramFlags::Optimized,
        DISubroutineTypeAttr::get(b.getContext(), llvm::dwarf::DW_CC_normal, {}), {}, {});
    function->setLoc(b.getFusedLoc({line}, scope));
    // What no op of the trace made, such as an address, counts for the line before it.
    function.getBody().walk([&](Operation *op) {
      line = lineOf(op) ? lineOf(op) : line;
      op->setLoc(b.getFusedLoc({line}, DILexicalBlockFileAttr::get(scope, fileOf(line), 0)));
    });
  }
}

} // namespace solder::codegen
