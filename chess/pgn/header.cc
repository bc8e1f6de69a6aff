#include "tabiya/chess/pgn/header.h"

#include <span>
#include <vector>

#include "tabiya/chess/pgn/words.h"

namespace tabiya::chess::pgn {
namespace {

/// A longer tag is read as a damaged one.
constexpr size_t kMaxTagBytes = 4096;
constexpr ByteSet kSpellsName(
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_-+#=:");
constexpr ByteSet kBlank(" \t");

struct Tag {
  std::string_view name;
  std::string_view value;  ///< It is still escaped.
  std::string_view text;   ///< All of the tag.
  bool is_damaged = false;
  int lines_before = 0;
  bool follows_blank_line = false;

  bool is(std::string_view wanted) const { return is_same_name(name, wanted); }
  bool is_any(std::initializer_list<std::string_view> names) const {
    return std::ranges::any_of(names, [&](std::string_view wanted) { return is(wanted); });
  }
  bool is_in_roster() const {
    return is_any({"Event", "Site", "Date", "Round", "White", "Black", "Result"});
  }
  bool is_main() const { return is_in_roster() || is_any({"FEN", "SetUp", "Variant"}); }
};

std::string_view without_blanks(std::string_view text) { return text.substr(kBlank.span_of(text)); }

/// A quote ends the value only before the bracket, since programs forget to escape the others.
std::optional<Tag> standard_tag_at(std::string_view text) {
  if (!text.starts_with('[')) return std::nullopt;
  const std::string_view inside = without_blanks(text.substr(1, kMaxTagBytes));
  const std::string_view name = inside.substr(0, kSpellsName.span_of(inside));
  const std::string_view value = without_blanks(inside.substr(name.size()));
  if (name.empty() || !value.starts_with('"')) return std::nullopt;
  for (size_t end = 1; end < value.size() && !kEndsLine(value[end]); ++end) {
    if (value[end] != '"') continue;
    const std::string_view after = without_blanks(value.substr(end + 1));
    if (!after.starts_with(']')) continue;
    const std::string_view rest = without_blanks(after.substr(1));
    if (value[end - 1] == '\\' && !rest.empty() && !rest.starts_with('[') && !kEndsLine(rest[0]))
      continue;
    return Tag{name, value.substr(1, end - 1), {text.begin(), after.begin() + 1}};
  }
  return std::nullopt;
}

std::string_view without_quotes(std::string_view value) {
  value = trimmed(value);
  for (const std::string_view quote : {"\"", "\"", "'", "“", "”", "„", "‘", "’", "«", "»"}) {
    if (value.starts_with(quote)) value.remove_prefix(quote.size());
    if (value.ends_with(quote)) value.remove_suffix(quote.size());
  }
  return value;
}

/// Reads what it can of a tag that lacks quotes or a bracket, or has other quotes.
Tag damaged_tag_at(std::string_view text) {
  text = first_line_of(text.substr(0, kMaxTagBytes));
  size_t end = 1;
  while (end < text.size() && text[end] != '{' &&
         !(text[end] == '[' && trimmed(text.substr(0, end)).ends_with(']'))) {
    ++end;
  }
  text = text.substr(0, end);
  const size_t bracket = text.rfind(']');
  if (bracket != kNowhere) text = text.substr(0, bracket + 1);
  std::string_view inside = text.substr(0, bracket);
  while (inside.starts_with('[')) inside.remove_prefix(1);
  inside = trimmed(inside);
  std::string_view name = inside.substr(0, kSpellsName.span_of(inside));
  const std::string_view value = without_quotes(inside.substr(name.size()));
  if (name.ends_with(':') || name.ends_with('=')) name.remove_suffix(1);
  return {.name = name, .value = value, .text = text, .is_damaged = true};
}

/// Whether a line after a tag is the rest of that tag, or a note among the tags, and not movetext.
bool is_part_of_header(std::string_view text) {
  const std::string_view line = first_line_of(text.substr(0, kMaxTagBytes));
  if (line.starts_with('(')) return false;
  if (trimmed(line).ends_with(']') && line.find_first_of("{[") == kNowhere) return true;
  std::string_view words = line;
  if (!read_word(take_word(words)).is_unknown || ends_with_result(line)) return false;
  text.remove_prefix(line.size());
  return skip_space(text) == 1 && text.starts_with('[');
}

/// Removes white space and comments, and returns the most lines that end between two of them.
int skip_to_tag(std::string_view& text) {
  int lines = skip_space(text);
  while (text.starts_with(';') || text.starts_with('%') || text.starts_with('{')) {
    const size_t end = text[0] == '{' ? text.substr(0, kMaxTagBytes).find_first_of("[}")
                                      : kEndsLine.first_in(text) - 1;
    if (end == kNowhere || (text[0] == '{' && text[end] == '[')) break;
    text.remove_prefix(end + 1);
    lines = std::max(lines, skip_space(text));
  }
  return lines;
}

/// Returns the tags up to the movetext, but not far into the next game's.
std::vector<Tag> tags_at(std::string_view text) {
  constexpr size_t kTagsAfterSecondEvent = 4;
  std::vector<Tag> tags;
  tags.reserve(32);
  size_t limit = kMaxPgnTags + 1;
  for (int events = 0; tags.size() < limit;) {
    const int lines = skip_to_tag(text);
    std::optional<Tag> tag = standard_tag_at(text);
    if (!tag) {
      if (text.empty() || text[0] == '{' || (!tags.empty() && text.starts_with("[%"))) break;
      if (text[0] != '[' && !starts_with_main_tag(text) && !is_part_of_header(text)) break;
      tag = damaged_tag_at(text);
    }
    tag->lines_before = lines;
    text.remove_prefix(tag->text.size());
    tags.push_back(*tag);
    if (tag->is("Event") && ++events == 2)
      limit = std::min(limit, tags.size() + kTagsAfterSecondEvent);
  }
  // In a file with double spacing, a blank line means nothing.
  int usual = tags.size() > 3 ? tags[1].lines_before : 1;
  for (size_t i = 1; i < tags.size(); ++i) usual = std::min(usual, tags[i].lines_before);
  for (size_t i = 1; i < tags.size(); ++i)
    tags[i].follows_blank_line = tags[i].lines_before > std::max(usual, 1);
  return tags;
}

/// Whether a tag shows that the tags `before` an earlier blank line are another game's. It does if
/// it contradicts one of them, or goes back to the roster, which programs write first.
bool disowns(const Tag& tag, std::span<const Tag> before) {
  const auto has = [&](const auto& test) { return std::ranges::any_of(before, test); };
  if (has([&](const Tag& old) { return old.is(tag.name) && old.value != tag.value; })) return true;
  // Without its FEN or its variant a game would be misread, so the order alone does not part them.
  return tag.is_in_roster() &&
         has([](const Tag& old) { return !old.is_main() && !old.is_damaged; }) &&
         !has([](const Tag& old) { return old.is_any({"FEN", "Variant"}); });
}

/// Returns where a second game's tags begin, if neither a blank line nor an Event marks the place
/// and the tag at `repeated` is the first of the main ones to come again. One such tag may be a
/// slip, so a second must follow it. A FEN or a variant before them could be either game's.
std::optional<size_t> unmarked_start(std::span<const Tag> tags, size_t repeated) {
  const auto is_among = [](const Tag& tag, std::span<const Tag> others) {
    return std::ranges::any_of(others, [&](const Tag& other) { return other.is(tag.name); });
  };
  size_t start = repeated;
  while (is_among(tags[start - 1], tags.first(start - 1))) --start;
  const std::span<const Tag> before = tags.first(start);
  const std::span<const Tag> rest = tags.subspan(start);
  const auto sets_up = [](const Tag& tag) {
    return tag.is("FEN") || (tag.is("Variant") && !is_same_name(tag.value, "Standard"));
  };
  if (std::ranges::any_of(before, sets_up) ||
      std::ranges::count_if(rest, [&](const Tag& tag) { return is_among(tag, before); }) < 2 ||
      std::ranges::none_of(rest, [&](const Tag& tag) { return disowns(tag, before); })) {
    return std::nullopt;
  }
  return start;
}

/// Returns how many of the tags belong to the first game. A game may consist of tags alone.
size_t count_own_tags(std::span<const Tag> tags, Header& header) {
  bool has_roster = false;
  bool has_fen = false;
  size_t last_blank = 0;
  for (size_t i = 0; i < tags.size(); ++i) {
    const Tag& tag = tags[i];
    if (tag.follows_blank_line) last_blank = i;
    if (last_blank > 0 && !tag.is_damaged && disowns(tag, tags.first(last_blank)))
      return last_blank;
    if (!tag.is_main()) continue;
    if (tag.follows_blank_line &&
        (tag.is("Event") || (tag.is_in_roster() && has_fen && !has_roster)))
      return i;
    if (tag.follows_blank_line && has_fen && tag.is_any({"Site", "Date", "Round", "White"})) {
      header.fault = {"ambiguous tags", 0, "the FEN before the blank line may be another game's"};
    }
    has_roster = has_roster || tag.is_in_roster();
    has_fen = has_fen || tag.is("FEN");
    size_t first = 0;
    while (!tags[first].is(tag.name)) ++first;
    const bool is_same = tags[first].value == tag.value;
    if (first == i || (is_same && tags[i - 1].is(tag.name))) continue;
    for (size_t start = i; start > first; --start) {
      if (tags[start].follows_blank_line) return start;
    }
    for (size_t start = i; start > first; --start) {
      if (tags[start].is("Event") && start + 1 < tags.size()) return start;
    }
    if (first == 0 && i + 1 < tags.size()) return i;
    if (const std::optional<size_t> start = unmarked_start(tags, i)) return *start;
    if (!is_same && tag.is_any({"White", "Black", "Result", "FEN", "Variant"})) {
      header.fault = {"ambiguous tags", 0,
                      "there are two " + std::string(tag.name) +
                          " tags; end a game that has no moves with a *"};
    }
  }
  return tags.size();
}

std::string unescaped(std::string_view value) {
  if (value.find('\\') == kNowhere) return std::string(value);
  std::string text;
  for (size_t i = 0; i < value.size(); ++i) {
    if (value.substr(i).starts_with("\\\\") || value.substr(i).starts_with("\\\"")) ++i;
    text += value[i];
  }
  return text;
}

/// Whether damage has hidden a position in the tag, which may be the one that the game starts from.
bool hides_position(const Tag& tag) {
  constexpr int kSlashesOfABoard = 7;
  return (tag.is_damaged ? !tag.is("CurrentPosition") : tag.value.find('[') != kNowhere) &&
         std::ranges::count(tag.text, '/') >= kSlashesOfABoard && tag.text.find("://") == kNowhere;
}

}  // namespace

bool starts_with_tag(std::string_view text) { return standard_tag_at(text).has_value(); }

bool starts_with_main_tag(std::string_view text) {
  const bool has_bracket = text.starts_with('[');
  if (has_bracket) text = without_blanks(text.substr(1));
  const Tag tag = {.name = text.substr(0, kSpellsName.span_of(text.substr(0, 16)))};
  if (!tag.is_main()) return false;
  return has_bracket || (text.substr(tag.name.size()).starts_with(" \"") &&
                         trimmed(first_line_of(text.substr(0, kMaxTagBytes))).ends_with(']'));
}

Header take_header(std::string_view& text) {
  Header header;
  std::vector<Tag> tags = tags_at(text);
  const size_t count = count_own_tags(tags, header);
  header.is_whole = count < tags.size();
  if (header.is_whole) header.fault.reset();
  tags.resize(count);
  text = {tags.back().text.end(), text.end()};
  if (std::ranges::all_of(tags, [](const Tag& tag) { return tag.is_damaged && !tag.is_main(); }) &&
      std::ranges::none_of(tags, hides_position)) {
    return header;
  }
  header.tags.all.reserve(count);
  for (const Tag& tag : tags) {
    // Of two values, the one nearer to the moves cannot be an earlier game's.
    const auto earlier = std::ranges::find_if(
        header.tags.all, [&](const auto& other) { return tag.is(other.first); });
    if (earlier == header.tags.all.end()) {
      header.tags.all.emplace_back(tag.name, unescaped(tag.value));
    } else if (!tag.is_damaged) {
      earlier->second = unescaped(tag.value);
    }
  }
  if (count > kMaxPgnTags)
    header.fault = {"too long", 0, "over " + std::to_string(kMaxPgnTags) + " tags"};
  if (header.tags["FEN"].empty() && std::ranges::any_of(tags, hides_position))
    header.fault = {"malformed tag", 0, "it seems to hold a position; write it as [FEN \"...\"]"};
  return header;
}

}  // namespace tabiya::chess::pgn
