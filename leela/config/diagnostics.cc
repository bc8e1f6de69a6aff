#include "tabiya/leela/config/diagnostics.h"

#include <fmt/core.h>
#include <fmt/format.h>

#include <algorithm>
#include <span>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/listing.h"

namespace tabiya::leela {
namespace {

std::string message(const std::string& place, const std::string& path, const std::string& cause,
                    const std::string& fix) {
  return Error(place + ": " + (path.empty() ? "" : path + ": ") + cause, fix).what();
}

}  // namespace

std::string Diagnostics::place_at(int line, int column) const {
  return fmt::format("{}:{}:{}", source_, line + 1, column + 1);
}

void Diagnostics::set_place(const std::string& path, std::string place) {
  for (const std::string& within : {path + '.', path + '['}) {
    auto entry = places_.lower_bound(within);
    while (entry != places_.end() && entry->first.starts_with(within)) entry = places_.erase(entry);
  }
  places_[path] = {std::move(place)};
}

const Diagnostics::Origin* Diagnostics::origin_of(std::string_view path) const {
  while (true) {
    if (const auto entry = places_.find(path); entry != places_.end()) return &entry->second;
    const size_t last = path.find_last_of(".[");
    if (last == std::string_view::npos) return nullptr;
    path = path.substr(0, last);
  }
}

std::string Diagnostics::place_of(std::string_view path) const {
  const Origin* origin = origin_of(path);
  return origin != nullptr ? origin->place : source_;
}

std::string Diagnostics::name_of(const std::string& path) const {
  const Origin* origin = origin_of(path);
  return origin != nullptr && !origin->name.empty() ? origin->name : path;
}

void Diagnostics::refuse_at(const std::string& place, const std::string& path,
                            const std::string& cause, const std::string& fix) {
  const std::string name = name_of(path);
  if (refused_.emplace(place, name).second) errors_.push_back(message(place, name, cause, fix));
}

void Diagnostics::throw_if_refused() const {
  constexpr size_t kMaxListed = 50;
  if (errors_.empty()) return;
  throw Error(first_of(errors_, kMaxListed, "\n"));
}

Field Field::operator/(std::string_view name) const {
  Field child = *this;
  if (!path_.empty()) child.path_ += '.';
  child.path_ += name;
  return child;
}

Field Field::operator[](int64_t index) const {
  Field element = *this;
  element.path_ += fmt::format("[{}]", index);
  return element;
}

void Field::refuse(const std::string& cause, const std::string& fix) const {
  refuse_at(place(), cause, fix);
}

void Field::refuse_at(const std::string& place, const std::string& cause,
                      const std::string& fix) const {
  diagnostics_->refuse_at(place, path_, cause, fix);
}

void Field::warn(const std::string& cause, const std::string& fix) const {
  warn_at(place(), cause, fix);
}

void Field::warn_at(const std::string& place, const std::string& cause,
                    const std::string& fix) const {
  diagnostics_->warnings.push_back(message(place, diagnostics_->name_of(path_), cause, fix));
}

void Field::warn_training(const std::string& cause, const std::string& fix) const {
  diagnostics_->training_warnings.push_back(
      message(place(), diagnostics_->name_of(path_), cause, fix));
}

void Field::warn_unplayable(const std::string& cause, const std::string& fix) const {
  warn(cause, fix);
  diagnostics_->unplayable.push_back(diagnostics_->warnings.back());
}

int64_t Field::positive(uint64_t value, int64_t most) const {
  if (value > 0 && value <= static_cast<uint64_t>(most)) return static_cast<int64_t>(value);
  refuse(value == 0 ? "is 0 or missing" : fmt::format("{} is too large", value),
         fmt::format("set it to a number from 1 to {}", most));
  return 1;
}

void Field::check_path(const std::string& value) const {
  if (value == "~" || value.starts_with("~/")) {
    warn("~ is taken as a folder's name, not as the home folder", "write the path in full");
  }
}

std::string in_quotes(std::string_view text) {
  constexpr size_t kLongest = 200;
  return fmt::format("{:?}{}", text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
}

}  // namespace tabiya::leela
