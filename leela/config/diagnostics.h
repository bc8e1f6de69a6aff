#pragma once

// What is wrong with a config, and where. Internal to leela/config.

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {

/// Collects a config's errors and warnings. Fields are known by paths such as "a.b[1].c".
class Diagnostics {
 public:
  explicit Diagnostics(std::string source) : source_(std::move(source)) {}

  /// Formats protobuf's zero-based line and column as in "file:3:5".
  std::string place_at(int line, int column) const;
  /// Records a place in the file, or a flag, as the origin of a field and of all within it.
  void set_place(const std::string& path, std::string place);
  /// Returns the field's location, or else that of the closest enclosing field that was written, or
  /// else the file's name.
  std::string place_of(std::string_view path) const;

  /// After set_place(): messages call that field, and all within it, by another name.
  void rename(const std::string& path, std::string name) {
    places_.at(path).name = std::move(name);
  }
  /// Returns the name given by rename(), or else the path.
  std::string name_of(const std::string& path) const;

  /// A second error for one place and path follows from the first, and is dropped.
  void refuse_at(const std::string& place, const std::string& path, const std::string& cause,
                 const std::string& fix);
  size_t error_count() const { return errors_.size(); }
  /// Throws one Error that lists all errors, if there are any.
  void throw_if_refused() const;

  std::vector<std::string> warnings;
  std::vector<std::string> training_warnings;
  std::vector<std::string> unplayable;

 private:
  struct Origin {
    std::string place;
    std::string name;
  };
  const Origin* origin_of(std::string_view path) const;

  std::string source_;
  std::map<std::string, Origin, std::less<>> places_;
  std::set<std::pair<std::string, std::string>> refused_;
  std::vector<std::string> errors_;
};

/// A config field, present or not, to which errors and warnings can be attached.
class Field {
 public:
  /// Refers to the config's root.
  explicit Field(Diagnostics& diagnostics) : diagnostics_(&diagnostics) {}

  Field operator/(std::string_view name) const;
  Field operator[](int64_t index) const;

  const std::string& path() const { return path_; }
  std::string place() const { return diagnostics_->place_of(path_); }
  void set_place(std::string place) const { diagnostics_->set_place(path_, std::move(place)); }
  /// Makes messages name `original`, the YAML key from which this field was translated.
  void stand_for(const Field& original) const {
    set_place(original.place());
    diagnostics_->rename(path_, original.path_);
  }

  void refuse(const std::string& cause, const std::string& fix) const;
  void refuse_at(const std::string& place, const std::string& cause, const std::string& fix) const;
  void warn(const std::string& cause, const std::string& fix) const;
  void warn_at(const std::string& place, const std::string& cause, const std::string& fix) const;
  /// Adds a warning that only the commands that train show.
  void warn_training(const std::string& cause, const std::string& fix) const;
  /// A warning that also forbids writing a net.
  void warn_unplayable(const std::string& cause, const std::string& fix) const;

  /// Returns `value` if it is from 1 to `most`. Otherwise it records an error and returns 1.
  int64_t positive(uint64_t value, int64_t most) const;
  /// Warns of a path that only a shell would understand.
  void check_path(const std::string& value) const;

 private:
  Diagnostics* diagnostics_;
  std::string path_;
};

/// A user's text in quotes, escaped and cut short for a message.
std::string in_quotes(std::string_view text);

}  // namespace tabiya::leela
