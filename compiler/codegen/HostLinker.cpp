// An image's code holds, in order: a slot for each import's address, a stub for each import that
// jumps through its slot, and the object's sections. This file alone knows x86-64's relocations.

#include "compiler/codegen/HostLinker.h"

#include <solder/error.h>

#include <llvm/Object/ELF.h>
#include <llvm/Support/Endian.h>
#include <llvm/Support/LEB128.h>

#include <map>

namespace solder::codegen {
namespace {

namespace elf = llvm::ELF;
using File = llvm::object::ELF64LEFile;
using Section = File::Elf_Shdr;
using Symbol = File::Elf_Sym;

constexpr size_t kSlotBytes = 8;
/// `jmp *0(%rip)` and padding; the displacement starts at byte 2 and counts from byte 6.
constexpr std::string_view kStub("\xff\x25\0\0\0\0\xcc\xcc", 8);
/// A call's return address, the red zone, and realignment for the widest vectors.
constexpr uint32_t kFrameOverhead = 256;

[[noreturn]] void refuse(const llvm::Twine &why) {
  throw Error(("cannot link host code: " + why).str());
}

template <typename T> T checked(llvm::Expected<T> result) {
  if (!result)
    refuse(llvm::toString(result.takeError()));
  return std::move(*result);
}

class Linker {
public:
  explicit Linker(std::string_view object)
      : file(checked(File::create(object))), sections(checked(file.sections())) {
    for (const Section &section : sections) {
      if (section.sh_type == elf::SHT_SYMTAB) {
        symbols = checked(file.symbols(&section));
        names = checked(file.getStringTableForSymtab(section));
      }
    }
  }

  runtime::host::Image link() && {
    placeImports();
    for (const Section &section : sections)
      place(section);
    for (const Section &section : sections)
      if (section.sh_type == elf::SHT_RELA && sectionStarts.contains(section.sh_info))
        for (const File::Elf_Rela &relocation : checked(file.relas(section)))
          relocate(sectionStarts[section.sh_info] + relocation.r_offset, relocation);
    for (const Symbol &symbol : symbols)
      if (symbol.isDefined() && symbol.isExternal() && symbol.getType() == elf::STT_FUNC)
        image.entries.push_back({nameOf(symbol), static_cast<uint32_t>(addressOf(symbol))});
    return std::move(image);
  }

private:
  std::string nameOf(const Symbol &symbol) const { return checked(symbol.getName(names)).str(); }

  void putDistance(size_t place, int64_t distance) {
    llvm::support::endian::write32le(&image.code[place], distance);
  }

  void placeImports() {
    for (const Symbol &symbol : symbols) {
      if (symbol.isUndefined() && symbol.isExternal()) {
        importNumbers[&symbol] = image.imports.size();
        image.imports.push_back(nameOf(symbol));
      }
    }
    image.code.resize(image.imports.size() * kSlotBytes);
    for (size_t i = 0; i < image.imports.size(); ++i) {
      const size_t stub = image.code.size();
      image.code.append(kStub);
      putDistance(stub + 2, static_cast<int64_t>(i * kSlotBytes - (stub + 6)));
    }
  }

  void place(const Section &section) {
    const llvm::StringRef name = checked(file.getSectionName(section));
    if (name == ".stack_sizes")
      noteFrames(checked(file.getSectionContents(section)));
    if ((section.sh_flags & elf::SHF_ALLOC) == 0 || section.sh_size == 0 || name == ".eh_frame")
      return;
    if ((section.sh_flags & elf::SHF_WRITE) != 0)
      refuse("the section " + name + " is writable");
    image.code.resize(llvm::alignTo(image.code.size(), std::max<size_t>(section.sh_addralign, 1)));
    sectionStarts[&section - sections.data()] = image.code.size();
    const llvm::ArrayRef<uint8_t> bytes = checked(file.getSectionContents(section));
    image.code.append(bytes.begin(), bytes.end());
  }

  /// Each record is a function's address and its frame's size. Kernels don't call one another, but
  /// may call one helper.
  void noteFrames(llvm::ArrayRef<uint8_t> records) {
    for (const uint8_t *at = records.begin(); at < records.end();) {
      at += sizeof(uint64_t);
      const uint64_t frame = llvm::decodeULEB128AndInc(at, records.end()) + kFrameOverhead;
      image.stackBytes = std::max<uint32_t>(image.stackBytes, 2 * frame);
    }
  }

  size_t addressOf(const Symbol &symbol) const {
    if (const auto import = importNumbers.find(&symbol); import != importNumbers.end())
      return image.imports.size() * kSlotBytes + import->second * kStub.size();
    const auto start = sectionStarts.find(symbol.st_shndx);
    if (start == sectionStarts.end())
      refuse("the symbol " + nameOf(symbol) + " is in no section of the image");
    return start->second + symbol.st_value;
  }

  size_t slotOf(const Symbol &symbol) const {
    const auto import = importNumbers.find(&symbol);
    if (import == importNumbers.end())
      refuse("the symbol " + nameOf(symbol) + " must have internal linkage");
    return import->second * kSlotBytes;
  }

  void relocate(size_t place, const File::Elf_Rela &relocation) {
    const Symbol &symbol = symbols[relocation.getSymbol(false)];
    size_t target = 0;
    switch (const uint32_t type = relocation.getType(false)) {
    case elf::R_X86_64_PC32:
    case elf::R_X86_64_PLT32:
      target = addressOf(symbol);
      break;
    case elf::R_X86_64_GOTPCREL:
    case elf::R_X86_64_GOTPCRELX:
    case elf::R_X86_64_REX_GOTPCRELX:
      target = slotOf(symbol);
      break;
    default:
      refuse("the relocation " + file.getRelocationTypeName(type) + " depends on the address");
    }
    putDistance(place, static_cast<int64_t>(target - place) + relocation.r_addend);
  }

  File file;
  llvm::ArrayRef<Section> sections;
  llvm::ArrayRef<Symbol> symbols;
  llvm::StringRef names;
  std::map<const Symbol *, size_t> importNumbers;
  std::map<size_t, size_t> sectionStarts;
  runtime::host::Image image;
};

} // namespace

runtime::host::Image linkHostObject(std::string_view object) { return Linker(object).link(); }

} // namespace solder::codegen
