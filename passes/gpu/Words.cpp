#include "passes/gpu/Words.h"

#include <llvm/ADT/StringExtras.h>

#include <array>

using llvm::StringRef;

namespace solder::gpu {
namespace {

struct Word {
  StringRef name;
  /// Empty for a word that takes a number.
  std::array<StringRef, 3> choices = {};
};

/// Stored winners use all of these, so none is ever removed.
constexpr Word kVocabulary[] = {{"lanes", {"columns", "rows"}},
                                {"cores", {"plain", "tensor", "tiles"}},
                                {"feed", {"engine", "lanes"}},
                                {"join", {"cluster", "grid"}},
                                {"keep", {"registers", "shared", "none"}},
                                {"rows"},
                                {"columns"},
                                {"depth"},
                                {"threads"},
                                {"groups"},
                                {"teams"},
                                {"unroll"},
                                {"parts"},
                                {"chunks"},
                                {"peel"},
                                {"stage"},
                                {"resident"},
                                {"ahead"},
                                {"pause"}};

const Word *wordCalled(StringRef name) {
  const Word *word = std::ranges::find(kVocabulary, name, &Word::name);
  return word == std::end(kVocabulary) ? nullptr : word;
}

std::optional<int> parse(const Word &word, StringRef text) {
  constexpr unsigned kLargest = 1 << 16;
  if (unsigned number = 0; word.choices[0].empty())
    return llvm::to_integer(text, number, 10) && number <= kLargest ? std::optional(int(number))
                                                                    : std::nullopt;
  const StringRef *choice = llvm::find(word.choices, text);
  return text.empty() || choice == word.choices.end()
             ? std::nullopt
             : std::optional(int(choice - word.choices.begin()));
}

} // namespace

std::optional<int> Words::get(StringRef name) const {
  const auto *found = values.find(name);
  return found == values.end() ? std::nullopt : std::optional(found->second);
}

std::optional<std::string> Words::update(StringRef text) {
  llvm::SmallVector<StringRef> given;
  llvm::SplitString(text, given);
  for (StringRef each : given) {
    auto [name, setting] = each.split(':');
    const Word *word = wordCalled(name);
    std::optional<int> value = word ? parse(*word, setting) : std::nullopt;
    if (!value)
      return each.str();
    set(word->name, *value);
  }
  return std::nullopt;
}

std::string Words::str() const {
  llvm::SmallVector<std::string> texts;
  for (auto [name, value] : values) {
    const auto &choices = wordCalled(name)->choices;
    texts.push_back(name.str() + ":" +
                    (choices[0].empty() ? std::to_string(value) : choices[value].str()));
  }
  return llvm::join(texts, " ");
}

} // namespace solder::gpu
