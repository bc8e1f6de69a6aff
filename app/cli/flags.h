#pragma once

// A flag is a member of its command, and holds its own typed value: a Switch is a bool, and a Text
// or a Value is a std::optional. A plain Flag is for several texts, which are in `given`.

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace tabiya::app {

class Command;
class Flag;

enum class Count : uint8_t {
  kOne,
  kRepeated,  ///< `--set A --set B`
  kList,      ///< `--moves A B`
};

struct Rules {
  bool required = false;
  Count count = Count::kOne;
  std::vector<const Flag*> needs;
  std::vector<const Flag*> excludes;
  std::string alias;
  /// The command writes to this path. Every other FILE, NET and PATH is protected as an input.
  bool is_output = false;
};

inline const Rules kRequired = {.required = true};
inline const Rules kRequiredList = {.required = true, .count = Count::kList};
inline const Rules kRepeatable = {.count = Count::kRepeated};
inline Rules needs(const Flag& other) { return {.needs = {&other}}; }
inline Rules excludes(const auto&... others) { return {.excludes = {&others...}}; }
inline Rules alias(std::string name) { return {.alias = std::move(name)}; }

class Flag {
 public:
  /// A name without dashes makes a positional argument. The placeholder, such as "FILE", stands for
  /// the value in the help, and is empty for a switch.
  Flag(Command& command, std::string flag_name, std::string value_name, std::string help_text,
       Rules flag_rules = {});
  Flag(const Flag&) = delete;
  Flag& operator=(const Flag&) = delete;
  virtual ~Flag() = default;

  /// Takes one value from the command line. A bad one is a UsageError.
  void take(const std::string& word);
  /// Returns the flag as it was given, with a space before each word, and quoted for a shell.
  std::string shell_text() const;

  std::string name;
  std::string placeholder;
  std::string help;
  Rules rules;
  std::vector<std::string> given;  ///< The values as they were typed.

 private:
  virtual void read(const std::string& /*word*/) {}
};

class Switch : public Flag {
 public:
  Switch(Command& command, std::string flag_name, std::string help_text, Rules flag_rules = {})
      : Flag(command, std::move(flag_name), "", std::move(help_text), std::move(flag_rules)) {}
  operator bool() const { return !given.empty(); }
};

/// With it, the command's outputs may replace files.
struct Overwrite : Switch {
  explicit Overwrite(Command& command, Rules flag_rules = {},
                     std::string help_text = "Replace files that exist, but never an input")
      : Switch(command, "--overwrite", std::move(help_text), std::move(flag_rules)) {}
};

class Text : public Flag, public std::optional<std::string> {
 public:
  using Flag::Flag;

 private:
  void read(const std::string& word) override { emplace(word); }
};

/// A path that the command writes to.
class Output : public Text {
 public:
  Output(Command& command, std::string flag_name, std::string value_name, std::string help_text,
         Rules flag_rules = {});
  /// If the flag is given, this throws an Error unless the file can and may be written. Call it
  /// before the work.
  void claim() const;

 private:
  Command& command_;
};

/// How a value is written. `parse` throws an exception that says what is wrong with the word.
template <class T>
struct Format {
  std::string placeholder;
  std::function<T(const std::string&)> parse;
};

Format<int64_t> integer(int64_t min, int64_t max = INT64_MAX);
Format<double> number(std::string placeholder, double min, double max);
/// A duration such as 90s or 2h30m, in seconds.
Format<double> duration(std::string placeholder = "DURATION");
Format<std::string> choice(std::string placeholder, std::vector<std::string> words);
/// The name of a text encoding, such as windows-1251.
Format<std::string> encoding_name();
/// Splits a list at its commas, and drops the spaces around them.
std::vector<std::string> split_list(const std::string& list);

template <class T>
class Value : public Flag, public std::optional<T> {
 public:
  Value(Command& command, std::string flag_name, Format<T> format, std::string help_text,
        Rules flag_rules = {})
      : Flag(command, std::move(flag_name), format.placeholder, std::move(help_text),
             std::move(flag_rules)),
        parse(std::move(format.parse)) {}

  std::function<T(const std::string&)> parse;

 private:
  void read(const std::string& word) override { this->emplace(parse(word)); }
};
using Integer = Value<int64_t>;
using Number = Value<double>;
using Choice = Value<std::string>;

}  // namespace tabiya::app
