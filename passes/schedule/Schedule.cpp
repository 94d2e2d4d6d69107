#include "passes/schedule/Schedule.h"

#include "passes/Passes.h"

#include <llvm/ADT/StringExtras.h>

using namespace mlir;

namespace solder {
namespace {

using Names = std::initializer_list<StringRef>;

/// Visits each field with its name, and the names of its values if it is an enum.
void forEachField(auto &schedule, auto visit) {
  visit("lanes", schedule.lanes, Names{"columns", "rows"});
  visit("rows", schedule.rows, Names{});
  visit("columns", schedule.columns, Names{});
  visit("depth", schedule.depth, Names{});
  visit("threads", schedule.threads, Names{});
  visit("groups", schedule.groups, Names{});
  visit("unroll", schedule.unroll, Names{});
  visit("parts", schedule.parts, Names{});
  visit("join", schedule.join, Names{"cluster", "grid"});
  visit("keep", schedule.keep, Names{"registers", "shared", "none"});
  visit("chunks", schedule.chunks, Names{});
  visit("peel", schedule.peel, Names{});
  visit("stage", schedule.stage, Names{});
  visit("resident", schedule.resident, Names{});
}

} // namespace

std::string Schedule::str() const {
  SmallVector<std::string> words;
  forEachField(*this, [&](StringRef name, auto field, ArrayRef<StringRef> values) {
    words.push_back(name.str() + ":" +
                    (values.empty() ? std::to_string(int(field)) : values[int(field)].str()));
  });
  return llvm::join(words, " ");
}

std::optional<std::string> Schedule::update(StringRef text) {
  constexpr unsigned kLargest = 1 << 16;
  SmallVector<StringRef> words;
  llvm::SplitString(text, words);
  for (StringRef word : words) {
    bool isKnown = false;
    forEachField(*this, [&]<typename T>(StringRef name, T &field, ArrayRef<StringRef> values) {
      auto [key, value] = word.split(':');
      unsigned number = llvm::find(values, value) - values.begin();
      if (key == name && (values.empty() ? llvm::to_integer(value, number, 10) && number <= kLargest
                                         : number < values.size())) {
        field = static_cast<T>(number);
        isKnown = true;
      }
    });
    if (!isKnown)
      return word.str();
  }
  return std::nullopt;
}

std::optional<Schedule> scheduleOf(expr::FusionOp fusion) {
  Schedule schedule;
  auto text = fusion->getAttrOfType<StringAttr>(kScheduleAttr);
  return text && !schedule.update(text) ? std::optional(schedule) : std::nullopt;
}

} // namespace solder
