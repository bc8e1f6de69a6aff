#include "tabiya/leela/config/selector.h"

#include <algorithm>
#include <optional>

namespace tabiya::leela {
namespace {

using Segments = std::vector<std::string_view>;

Segments segments_of(std::string_view path) {
  Segments segments;
  while (!path.empty()) {
    const std::string_view segment = path.substr(0, path.find('/'));
    if (!segment.empty() && segment != ".") segments.push_back(segment);
    path.remove_prefix(std::min(path.size(), segment.size() + 1));
  }
  return segments;
}

/// Matches a sequence against a pattern of stars, which take any run, and tests of one element.
/// Only the latest star is ever retried, so the time is at most the product of the lengths.
bool sequence_matches(const Segments& pattern, const auto& sequence, std::string_view star,
                      const auto& accepts) {
  size_t next = 0;
  std::optional<size_t> after_star;
  size_t star_end = 0;
  for (size_t i = 0; i < sequence.size();) {
    if (next < pattern.size() && pattern[next] == star) {
      after_star = ++next;
      star_end = i;
    } else if (next < pattern.size() && accepts(pattern[next], sequence[i])) {
      ++next;
      ++i;
    } else if (after_star) {
      next = *after_star;
      i = ++star_end;
    } else {
      return false;
    }
  }
  while (next < pattern.size() && pattern[next] == star) ++next;
  return next == pattern.size();
}

/// Single characters and whole [sets].
Segments tokens_of(std::string_view pattern) {
  Segments tokens;
  while (!pattern.empty()) {
    size_t length = 1;
    if (pattern.front() == '[') {
      // The first member may be a bracket itself.
      const size_t close = pattern.find(']', pattern.starts_with("[!") ? 3 : 2);
      if (close != std::string_view::npos) length = close + 1;
    }
    tokens.push_back(pattern.substr(0, length));
    pattern.remove_prefix(length);
  }
  return tokens;
}

bool token_accepts(std::string_view token, char c) {
  if (token.size() == 1) return token == "?" || token.front() == c;
  const bool negated = token[1] == '!';
  std::string_view members = token.substr(negated ? 2 : 1);
  members.remove_suffix(1);
  while (!members.empty()) {
    const size_t length = members.size() >= 3 && members[1] == '-' ? 3 : 1;
    if (members.front() <= c && c <= members[length - 1]) return !negated;
    members.remove_prefix(length);
  }
  return negated;
}

bool segment_matches(std::string_view pattern, std::string_view segment) {
  return sequence_matches(tokens_of(pattern), segment, "*", token_accepts);
}

}  // namespace

bool glob_matches(std::string_view pattern, std::string_view path) {
  Segments wanted = segments_of(pattern);
  if (wanted.empty() || pattern.starts_with('/')) return false;
  // A final ** takes at least one segment.
  if (wanted.back() == "**") wanted.emplace_back("*");
  return sequence_matches(wanted, segments_of(path), "**", segment_matches);
}

bool Selector::selects(std::string_view path) const {
  for (const Rule& rule : rules) {
    if (glob_matches(rule.match, path)) return rule.include;
  }
  return otherwise_include;
}

}  // namespace tabiya::leela
