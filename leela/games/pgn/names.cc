#include "tabiya/leela/games/pgn/names.h"

#include <algorithm>

#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

constexpr size_t kNamesKept = 5;
/// The longest name that is compared letter by letter.
constexpr size_t kLongestName = 64;

std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words(1);
  for (const char letter : folded_name(name).substr(0, kLongestName)) {
    if (letter != ' ' && letter != ',' && letter != '.') {
      words.back() += letter;
    } else if (!words.back().empty()) {
      words.emplace_back();
    }
  }
  return words;
}

}  // namespace

std::string folded_name(std::string_view name) {
  std::string folded = folded_text(name);
  folded.erase(folded.find_last_not_of(" \t") + 1);
  return folded.erase(0, folded.find_first_not_of(" \t"));
}

std::vector<std::string> spellings_of(std::string_view name) {
  std::vector<std::string> spellings = {folded_name(name)};
  if (encode_text(name, "windows-1252")) return spellings;
  for (const char* page : {"1250", "1251", "1253", "1254", "1255", "1256", "1257"}) {
    if (const auto bytes = encode_text(name, std::string("windows-") + page))
      spellings.push_back(folded_name(decode_text(*bytes)));
  }
  return spellings;
}

NearestNames::NearestNames(std::string_view wanted) : words_(words_of(wanted)) {}

/// Names are compared word by word, since people give only a surname, or give it last.
void NearestNames::offer(std::string_view name) {
  if (name.empty()) return;
  const std::vector<std::string> words = words_of(name);
  size_t distance = 0;
  for (const std::string& wanted : words_) {
    size_t least = wanted.size();
    for (const std::string& word : words)
      least = std::min(least, word.find(wanted) != std::string::npos && word != wanted
                                  ? 1
                                  : edit_distance(wanted, word));
    distance += least;
  }
  if (kept_.size() == kNamesKept && distance >= kept_.back().first) return;
  const std::pair entry(distance, std::string(name.substr(0, kLongestName)));
  if (std::ranges::count(kept_, entry) > 0) return;
  kept_.insert(std::ranges::upper_bound(kept_, entry), entry);
  kept_.resize(std::min(kept_.size(), kNamesKept));
}

std::vector<std::string> NearestNames::names() const {
  std::vector<std::string> all;
  all.reserve(kept_.size());
  for (const auto& [distance, name] : kept_) all.push_back(name);
  return all;
}

}  // namespace tabiya::leela
