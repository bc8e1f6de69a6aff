#pragma once

// Compares players' names.

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tabiya::leela {

/// Returns the name as folded_text() does, without leading or trailing blanks.
std::string folded_name(std::string_view name);

/// Returns the folded name, and what it becomes where a file in another Windows code page, such as
/// the Cyrillic one, was read as Windows-1252. They are sorted.
std::vector<std::string> spellings_of(std::string_view name);

/// Keeps the few names that come closest to one that somebody typed.
class NearestNames {
 public:
  explicit NearestNames(std::string_view wanted);

  void offer(std::string_view name);
  /// Returns the names, nearest first.
  std::vector<std::string> names() const;

 private:
  std::vector<std::string> words_;
  std::vector<std::pair<size_t, std::string>> kept_;  ///< Each name with its distance.
};

}  // namespace tabiya::leela
