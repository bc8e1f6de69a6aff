#include "tabiya/app/cli/command.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>

#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/nearest.h"
#include "tabiya/leela/util/shell.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::app {

Flag::Flag(Command& command, std::string flag_name, std::string value_name, std::string help_text,
           Rules flag_rules)
    : name(std::move(flag_name)),
      placeholder(std::move(value_name)),
      help(std::move(help_text)),
      rules(std::move(flag_rules)) {
  command.flags.push_back(this);
}

void Flag::take(const std::string& word) {
  if (!given.empty() && rules.count == Count::kOne)
    throw UsageError(name + " is given twice", "give it once");
  given.push_back(word);
  try {
    read(word);
  } catch (const std::exception& error) {
    throw UsageError(name + ": " + error.what());
  }
}

std::string Flag::shell_text() const {
  std::string text;
  for (const std::string& word : given)
    text += " " + name + (placeholder.empty() ? "" : " " + leela::shell_word(word));
  return text;
}

Output::Output(Command& command, std::string flag_name, std::string value_name,
               std::string help_text, Rules flag_rules)
    : Text(command, std::move(flag_name), std::move(value_name), std::move(help_text),
           std::move(flag_rules)),
      command_(command) {
  rules.is_output = true;
}

void Output::claim() const {
  if (has_value()) command_.outputs().claim(value());
}

Format<double> duration(std::string placeholder) {
  return {std::move(placeholder), leela::parse_duration};
}

Format<std::string> encoding_name() {
  return {"NAME", [](const std::string& word) {
            leela::decode_text("", word);
            return word;
          }};
}

Format<std::string> choice(std::string placeholder, std::vector<std::string> words) {
  return {std::move(placeholder), [words = std::move(words)](const std::string& word) {
            if (std::ranges::count(words, word) > 0) return word;
            throw Error(fmt::format("unknown value \"{}\"", word), leela::suggestion(word, words));
          }};
}

std::vector<std::string> split_list(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream stream(list);
  for (std::string item; std::getline(stream >> std::ws, item, ',');)
    items.push_back(item.substr(0, item.find_last_not_of(' ') + 1));
  return items;
}

std::string json_line(const Json& json) {
  return json.dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
}

std::string csv_text(std::string_view text) {
  const bool is_formula = text.find_first_of("=+-@\t\r") == 0;
  std::string cell = is_formula ? "'" : "";
  for (const char letter : text) cell.append(letter == '"' ? 2 : 1, letter);
  return text.find_first_of(",;\"\n\r") == std::string_view::npos ? cell : '"' + cell + '"';
}

Report& Report::append(const Report& more) {
  text += more.text;
  json.update(more.json);
  return *this;
}

leela::OutputOwner& Command::outputs() {
  using Existing = leela::OutputOwner::Existing;
  if (outputs_) return *outputs_;
  const bool overwrites = std::ranges::any_of(flags, [](const Flag* flag) {
    return dynamic_cast<const Overwrite*>(flag) != nullptr && !flag->given.empty();
  });
  return outputs_.emplace(overwrites ? Existing::kOverwrite : Existing::kRefuse);
}

void Command::hide(const std::vector<const Flag*>& hidden) {
  const auto is_hidden = [&](const Flag* flag) { return std::ranges::count(hidden, flag) > 0; };
  std::erase_if(flags, [&](const Flag* flag) {
    return is_hidden(flag) || std::ranges::any_of(flag->rules.needs, is_hidden);
  });
}

}  // namespace tabiya::app
