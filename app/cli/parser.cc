// The only file that includes CLI11, which is slow to compile.

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <span>

#include "tabiya/app/cli/command.h"
#include "tabiya/app/cli/help.h"
#include "tabiya/leela/util/nearest.h"

namespace tabiya::app {
namespace {

using Words = std::vector<std::string>;

Report help_report(const std::string& text) { return {.text = text, .json = {{"help", text}}}; }

[[noreturn]] void refuse_unknown(const std::string& what, const std::string& given,
                                 const std::vector<std::string>& known, const std::string& scope) {
  const std::string near = leela::nearest(given, known);
  throw UsageError(fmt::format("unknown {} \"{}\"", what, given),
                   near.empty() ? fmt::format("see `tabiya {}--help`", scope)
                                : fmt::format("did you mean {}?", near));
}

/// Lists the commands whose names start with `group`, which is empty or ends in a space.
std::string overview(const std::string& group) {
  std::string text = fmt::format(
      "Trains neural networks for Leela Chess Zero, and plays them.\n"
      "Usage: tabiya {}COMMAND [OPTIONS]\n",
      group);
  for (const auto& [title, entries] : commands_by_task()) {
    std::string lines;
    for (const auto& [command, details] : entries) {
      if (command.name.starts_with(group))
        lines += fmt::format("  {:<17}{}\n", command.name, command.summary);
    }
    if (!lines.empty()) text += fmt::format("\n{}:\n{}", title, lines);
  }
  return text +
         "\n`tabiya COMMAND --help` shows a command's flags and an example, and `tabiya man-page`\n"
         "has the details. `tabiya --version` shows the version.\n";
}

/// lczero-training's programs also take a flag with one dash, and an empty value for none.
std::vector<std::string> from_upstreams_spelling(const Words& words) {
  std::vector<std::string> ours;
  for (const std::string& word : words) {
    const bool is_flag = word.size() > 2 && word[0] == '-';
    if (is_flag && word.find('=') == word.size() - 1) continue;
    ours.push_back(is_flag && word[1] >= 'a' && word[1] <= 'z' ? "-" + word : word);
  }
  return ours;
}

/// CLI11 would take apart a value such as "[a,b]", drop "{}" or "%%", and read "--json=true" as
/// "--json". So each value travels through it behind this byte, which also tells it from a flag.
constexpr char kValueMark = '\1';

/// Marks the values, and reverses the words, since CLI11 takes them from the back.
Words for_cli11(Words words) {
  bool flags_have_ended = false;
  for (std::string& word : words) {
    if (flags_have_ended || word.size() < 2 || word[0] != '-') {
      word.insert(0, 1, kValueMark);
    } else if (word == "--") {
      flags_have_ended = true;
    } else if (const size_t equals = word.find('='); word[1] == '-' && equals != word.npos) {
      word.insert(equals + 1, 1, kValueMark);
    }
  }
  std::ranges::reverse(words);
  return words;
}

[[noreturn]] void refuse_value(const std::string& name) {
  throw UsageError(name + " takes no value", "write only " + name);
}

/// CLI11 by itself would read 010 as octal, and let "nan" and an overflow through.
template <class T>
T in_range(const std::string& word, T min, T max, const char* kind) {
  T number = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (error == std::errc{} && *end == '\0' && !std::isnan(number) &&
      CLI::Range(min, max)(fmt::to_string(number)).empty()) {
    return number;
  }
  throw Error(fmt::format("\"{}\" is not {} from {} to {}", word, kind, min, max));
}

/// Shows each flag without its spellings with underscores. Newer versions of CLI11 would also leave
/// "Usage:" out before a name.
class HelpFormatter final : public CLI::Formatter {
 public:
  std::string make_usage(const CLI::App* parser, std::string name) const override {
    const std::string nameless = Formatter::make_usage(parser, "");
    return "Usage: " + name + nameless.substr(nameless.find(':') + 1);
  }
  std::string make_option_name(const CLI::Option* option, bool is_positional) const override {
    if (is_positional || !option->get_snames().empty())
      return Formatter::make_option_name(option, is_positional);
    Words names = option->get_lnames();
    std::erase_if(names, [](const std::string& name) { return name.find('_') != name.npos; });
    return fmt::format("--{}", fmt::join(names, ",--"));
  }
  std::string make_option_opts(const CLI::Option* option) const override {
    if (option->get_expected_max() == 0) return "";
    if (!option->nonpositional()) return option->get_expected_max() > 1 ? " ..." : "";
    return fmt::format(" {}{}{}", option->get_type_name(),
                       option->get_expected_max() > 1 ? " ..." : "",
                       option->get_required() ? " REQUIRED" : "");
  }
};

/// Lists a name with every mix of - and _ after its first word, with commas between.
std::string spellings(const std::string& name, size_t from = 2) {
  const size_t dash = name.find('-', from);
  if (dash == std::string::npos) return name;
  return spellings(name, dash + 1) + "," +
         spellings(std::string(name).replace(dash, 1, "_"), dash + 1);
}

[[noreturn]] void refuse_without_value(const Flag& flag) {
  throw UsageError(
      flag.name + " needs a value",
      fmt::format("write {0} {1}, or {0}={1} if that starts with --", flag.name, flag.placeholder));
}

CLI::Option* declare(CLI::App& parser, Flag& flag) {
  const Rules& rules = flag.rules;
  const std::string names =
      spellings(flag.name) + (rules.alias.empty() ? "" : "," + spellings(rules.alias));
  const bool is_switch = flag.placeholder.empty();
  CLI::Option* option = is_switch ? parser.add_flag(names, std::as_const(flag.help))
                                  : parser.add_option(names, std::as_const(flag.help));
  option->type_name(flag.placeholder)->required(rules.required)->take_all();
  if (rules.count != Count::kOne)
    option->expected(1, -1)->allow_extra_args(rules.count == Count::kList);
  return option->each([=, &flag, &parser](const std::string& word) {
    if (parser.count("--help") > 0) return;
    const bool is_marked = word.starts_with(kValueMark);
    const std::string value = word.substr(is_marked ? 1 : 0);
    if (is_switch && is_marked) refuse_value(flag.name);
    // CLI11 takes the next word as the value, even if it is a flag.
    if (option->nonpositional() && (value.empty() || word.starts_with("--")))
      refuse_without_value(flag);
    flag.take(value);
  });
}

void refuse_excluded(const Flag& flag) {
  for (const Flag* other : flag.rules.excludes) {
    if (flag.given.empty() || other->given.empty()) continue;
    throw UsageError(fmt::format("{} cannot be used with {}", flag.name, other->name),
                     "leave one of them out");
  }
}

/// Registers a path flag as an input, so that no command needs its own code to protect it.
void protect_input(const Flag& flag, leela::OutputOwner& outputs) {
  if (flag.rules.is_output) return;
  for (const std::string& path : flag.given) {
    if (flag.placeholder == "FILE" || flag.placeholder == "NET" || flag.placeholder == "PATH") {
      outputs.add_input(path);
    } else if (flag.placeholder == "DIRS") {
      outputs.add_tablebases(path);
    } else if (flag.name == "--data") {
      outputs.add_games(path);
    }
  }
}

Report run(const CommandInfo& info, const Words& typed) {
  const Words words = info.is_upstream ? from_upstreams_spelling(typed) : typed;
  const std::unique_ptr<Command> command = info.make();
  command->is_upstream = info.is_upstream;
  CLI::App parser(info.summary + ".", (info.is_upstream ? "" : "tabiya ") + info.name);
  parser.formatter(std::make_shared<HelpFormatter>());
  std::map<const Flag*, CLI::Option*> options;
  Words names = {"--help"};
  for (const auto& [title, flags] : flag_groups(*command)) {
    for (Flag* flag : flags) {
      options[flag] = declare(parser, *flag)->group(title);
      names.push_back(flag->name);
    }
  }
  parser.get_help_ptr()->group("Options");
  for (const auto& [flag, option] : options) {
    for (const Flag* other : flag->rules.needs) option->needs(options.at(other));
  }

  try {
    parser.parse(for_cli11(words));
  } catch (const CLI::CallForHelp&) {
    if (parser.get_help_ptr()->results()[0].starts_with(kValueMark)) refuse_value("--help");
    // CLI11 would wrap the example if it were the footer.
    const std::string help = parser.help();
    return help_report(fmt::format("{}\n\nExample:\n  {}\n",
                                   help.substr(0, help.find_last_not_of(" \n") + 1), info.example));
  } catch (const CLI::ParseError& error) {
    for (const std::string& word : parser.remaining()) {
      if (word.starts_with('-') && word != "--")
        refuse_unknown("flag", word.substr(0, word.find('=')), names, info.name + " ");
    }
    for (const auto& [flag, option] : options) {
      if (dynamic_cast<const CLI::ArgumentMismatch*>(&error) != nullptr &&
          option->check_name(words.back().substr(0, words.back().find('='))))
        refuse_without_value(*flag);
    }
    std::string cause = error.what();
    std::erase(cause, kValueMark);
    throw UsageError(cause, fmt::format("see `{} --help`", parser.get_name()));
  }
  for (const Flag* flag : command->flags) refuse_excluded(*flag);
  for (const std::function<void()>& prepare : command->before_run) prepare();
  for (const Flag* flag : command->flags) protect_input(*flag, command->outputs());
  return command->run();
}

}  // namespace

Format<int64_t> integer(int64_t min, int64_t max) {
  return {"N", [=](const std::string& word) { return in_range(word, min, max, "a whole number"); }};
}

Format<double> number(std::string placeholder, double min, double max) {
  return {std::move(placeholder),
          [=](const std::string& word) { return in_range(word, min, max, "a number"); }};
}

Report dispatch(const std::string& program, std::vector<std::string> words) {
  const std::vector<CommandInfo> commands = all_commands();
  if (program == "tabiya-uci") words.insert(words.begin(), "uci");
  // Parsing stops at a command, whose flags get a parser of their own. As a subcommand's, they
  // would end at a "--".
  const CommandInfo* chosen = nullptr;
  size_t words_left = 0;
  CLI::App root;
  root.allow_extras();
  const CLI::Option* version = root.add_flag("--version");
  std::map<std::string, CLI::App*> groups;
  for (const CommandInfo& command : commands) {
    if (command.is_upstream && command.name == program) return run(command, words);
    const size_t space = command.name.find(' ');
    CLI::App* parent = &root;
    if (space != std::string::npos) {
      const std::string group = command.name.substr(0, space);
      parent = groups.contains(group) ? groups[group] : groups[group] = root.add_subcommand(group);
    }
    parent->require_subcommand(0, 1)
        ->add_subcommand(command.name.substr(space + 1))
        ->preparse_callback([&, own = &command](size_t left) {
          chosen = own;
          words_left = left;
          throw CLI::Success();
        });
  }
  try {
    root.parse(Words(words.rbegin(), words.rend()));
  } catch (const CLI::Success&) {  // NOLINT(bugprone-empty-catch)
    // It has found a command or --help, and the code below tells which.
  } catch (const CLI::ParseError& error) {
    throw UsageError(error.what(), "see `tabiya --help`");
  }
  for (const std::string& word : std::span(words).first(words.size() - words_left)) {
    if (word.starts_with("--help=") || word.starts_with("--version="))
      refuse_value(word.substr(0, word.find('=')));
  }
  if (version->count() > 0) return {"tabiya " TABIYA_VERSION "\n", {{"version", TABIYA_VERSION}}};

  CLI::App* level = &root;
  for (const auto& [name, group] : groups) {
    if (group->parsed() && root.remaining().empty()) level = group;
  }
  const std::string scope = level == &root ? "" : level->get_name() + " ";
  const bool wants_help = root.count("--help") + level->count("--help") > 0;
  if (!level->remaining().empty() && !(wants_help && level->remaining().front() == "--json")) {
    Words known = {"--help"};
    if (level == &root) known.emplace_back("--version");
    for (const CLI::App* command : level->get_subcommands(nullptr))
      known.push_back(command->get_name());
    refuse_unknown("command", level->remaining().front(), known, scope);
  }
  if (wants_help) return help_report(overview(scope));
  if (chosen == nullptr) throw UsageError("a command is required\n\n" + overview(scope));
  words.erase(words.begin(), words.end() - static_cast<ptrdiff_t>(words_left));
  return run(*chosen, words);
}

}  // namespace tabiya::app
