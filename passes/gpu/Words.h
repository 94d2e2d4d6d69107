#pragma once

#include <llvm/ADT/MapVector.h>
#include <llvm/ADT/StringRef.h>

#include <optional>
#include <string>

namespace solder::gpu {

/// A schedule as users, `solder explain` and tuning files see it: words such as
/// "threads:128 keep:shared". All kinds of kernel share one vocabulary, and each kind passes over
/// the words that it has no use for.
class Words {
public:
  /// A choice such as `keep:shared` is held as its position among the word's choices.
  void set(llvm::StringRef name, int value) { values[name] = value; }
  std::optional<int> get(llvm::StringRef name) const;
  /// Sets the words in `text`. Gives the first that it can't read, if any.
  std::optional<std::string> update(llvm::StringRef text);
  std::string str() const;

  /// A schedule's `forEachWord` pairs each of its fields with a word.
  template <typename Schedule> static Words of(Schedule schedule) {
    Words words;
    schedule.forEachWord([&](llvm::StringRef name, auto field) { words.set(name, int(field)); });
    return words;
  }

  template <typename Schedule> Schedule as() const {
    Schedule schedule;
    schedule.forEachWord([&]<typename Field>(llvm::StringRef name, Field &&field) {
      if (std::optional<int> value = get(name))
        field = static_cast<std::remove_reference_t<Field>>(*value);
    });
    return schedule;
  }

private:
  llvm::SmallMapVector<llvm::StringRef, int, 16> values;
};

} // namespace solder::gpu
