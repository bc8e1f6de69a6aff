#pragma once

#include <initializer_list>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace tabiya {

/// A map from unique names to values that keeps the order of insertion. Look-ups are linear.
template <class T>
class Dict {
 public:
  using Entry = std::pair<std::string, T>;

  Dict() = default;
  Dict(std::initializer_list<Entry> entries) {
    for (const Entry& entry : entries) insert(entry.first, entry.second);
  }

  /// Throws if the key is there already.
  void insert(std::string key, T value) {
    if (find(key) != nullptr) throw std::invalid_argument("Dict: repeated key \"" + key + '"');
    entries_.emplace_back(std::move(key), std::move(value));
  }

  /// Null if the key is not there.
  const T* find(std::string_view key) const {
    for (const Entry& entry : entries_) {
      if (entry.first == key) return &entry.second;
    }
    return nullptr;
  }
  /// Throws if the key is not there.
  const T& at(std::string_view key) const {
    if (const T* value = find(key)) return *value;
    throw std::invalid_argument("Dict: no key \"" + std::string(key) + '"');
  }
  T& at(std::string_view key) { return const_cast<T&>(std::as_const(*this).at(key)); }

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  auto begin() const { return entries_.begin(); }
  auto end() const { return entries_.end(); }

  static void children(auto& self, auto&& visit) {
    for (auto& entry : self.entries_) visit(entry.first, entry.second);
  }

 private:
  std::vector<Entry> entries_;
};

}  // namespace tabiya
