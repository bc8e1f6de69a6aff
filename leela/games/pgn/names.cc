#include "tabiya/leela/games/pgn/names.h"

#include <algorithm>
#include <set>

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

/// Returns the folded forms of a name that was saved in `page` and read as Windows-1252. Folding
/// such text does not undo its letter case, so each word is tried in each case.
std::set<std::string> misreadings_of(std::string_view name, const std::string& page) {
  constexpr size_t kMaxForms = 256;
  std::set<std::string> forms = {""};
  while (!name.empty()) {
    const size_t size = std::clamp<size_t>(name.find_first_of(" ,.-"), 1, name.size());
    std::vector<std::string> cases = letter_cases_of(name.substr(0, size));
    if (forms.size() > kMaxForms) cases.resize(1);
    std::set<std::string> longer;
    for (const std::string& word : cases) {
      const std::optional<std::string> bytes = encode_text(word, page);
      if (!bytes) continue;
      const std::string misread = folded_text(decode_text(*bytes));
      for (const std::string& form : forms) longer.insert(form + misread);
    }
    forms = std::move(longer);
    name.remove_prefix(size);
  }
  return forms;
}

}  // namespace

std::string folded_name(std::string_view name) {
  std::string folded = folded_text(name);
  folded.erase(folded.find_last_not_of(" \t") + 1);
  return folded.erase(0, folded.find_first_not_of(" \t"));
}

std::vector<std::string> spellings_of(std::string_view name) {
  if (encode_text(name, "windows-1252")) return {folded_name(name)};
  std::set<std::string> spellings = {folded_name(name)};
  for (const char* page : {"1250", "1251", "1253", "1254", "1255", "1256", "1257"}) {
    for (const std::string& form : misreadings_of(name, std::string("windows-") + page))
      spellings.insert(folded_name(form));
  }
  return {spellings.begin(), spellings.end()};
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
