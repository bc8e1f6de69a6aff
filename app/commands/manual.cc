// The commands that print the list of commands for a shell or for man.

#include <fmt/ranges.h>

#include <map>
#include <set>
#include <sstream>

#include "tabiya/app/cli/command.h"
#include "tabiya/app/cli/help.h"

namespace tabiya::app {
namespace {

/// What may follow each run of command words, such as "" or "data sample".
std::map<std::string, std::set<std::string>> next_words() {
  std::map<std::string, std::set<std::string>> next = {{"", {"--help", "--version"}}};
  for (const CommandInfo& command : all_commands()) {
    if (command.is_upstream) continue;
    const size_t space = command.name.find(' ');
    next[""].insert(command.name.substr(0, space));
    if (space != std::string::npos)
      next[command.name.substr(0, space)].insert(command.name.substr(space + 1));
    next[command.name].insert("--help");
    for (const auto made = command.make(); const Flag* flag : made->flags) {
      if (flag->name.starts_with("--")) next[command.name].insert(flag->name);
    }
  }
  return next;
}

/// The arms of a `case` on the words before the cursor, each followed by a space. The form is given
/// those words, a `*` if more may follow, and the words to offer.
std::string arms(const char* form) {
  std::string text;
  for (const auto& [before, words] : next_words()) {
    const bool has_flags_only = std::prev(words.end())->starts_with("--");
    text += fmt::format(fmt::runtime(form), before.empty() ? "" : before + " ",
                        has_flags_only ? "*" : "", fmt::join(words, " "));
  }
  return text;
}

// Where no word fits, each shell offers files.

std::string for_bash() {
  return R"(_tabiya() {
  local word=${COMP_WORDS[COMP_CWORD]} before=(tabiya "${COMP_WORDS[@]:1:COMP_CWORD-1}") known=
  case "${before[*]} " in
)" + arms("    'tabiya {}'{}) known='{}' ;;\n") +
         R"(  esac
  [[ $word == -* || $known == *' '[a-z]* ]] || return 0
  mapfile -t COMPREPLY < <(compgen -W "$known" -- "$word")
}
complete -o default -F _tabiya tabiya
)";
}

std::string for_zsh() {
  return R"(#compdef tabiya
local -a known before=(tabiya $words[2,CURRENT-1])
case "$before " in
)" + arms("  'tabiya {}'{}) known=({}) ;;\n") +
         R"(esac
if compset -P '--*='; then _files
elif [[ $PREFIX == -* || $known[-1] == [a-z]* ]]; then compadd -a known; else _files; fi
)";
}

std::string for_fish() {
  return R"(function __tabiya_words
  set -l before (commandline -opc)
  set before[1] tabiya
  switch "$before "
)" + arms("    case 'tabiya {}{}'\n      printf '%s\\n' {}\n") +
         R"(  end
end
complete -c tabiya -a '(__tabiya_words)'
)";
}

struct Completion : Command {
  Choice shell{*this, "SHELL", choice("NAME", {"bash", "zsh", "fish"}), "bash, zsh or fish",
               kRequired};

  Report run() override {
    const std::string script = *shell == "bash"  ? for_bash()
                               : *shell == "zsh" ? for_zsh()
                                                 : for_fish();
    return {script, {{"script", script}}};
  }
};

constexpr const char* kIntroduction =
    ".TH TABIYA 1 \"\" \"tabiya " TABIYA_VERSION R"(" "User Commands"
.nh
.ad l
.SH NAME
tabiya \- train neural networks for the lc0 chess engine
.SH SYNOPSIS
.B tabiya
.I COMMAND
.RI [ OPTIONS ]
.SH DESCRIPTION
Games go in, and a net that lc0 plays with comes out.
It reads the configs, games and nets of lczero\-training.
.B tabiya demo
trains a first net in a minute.
)";

constexpr const char* kEnding = R"(.SH SEE ALSO
The manual, in
.IR /usr/share/doc/tabiya .
)";

/// One line of text that roff takes literally.
std::string literal(std::string_view text) {
  std::string line = "\\&";
  for (const char letter : text) {
    line += letter == '\\'   ? "\\e"
            : letter == '-'  ? "\\-"
            : letter == '\'' ? "\\(aq"
                             : std::string(1, letter);
  }
  return line;
}

/// Turns paragraphs, and lists whose items start with "- ", into roff.
std::string paragraphs(const std::string& text) {
  std::string roff;
  std::istringstream lines(text);
  bool starts_paragraph = true;
  for (std::string line; std::getline(lines, line); starts_paragraph = line.empty()) {
    if (line.empty()) continue;
    roff += line.starts_with("- ") ? ".IP \\(bu 2\n" : starts_paragraph ? ".PP\n" : "";
    const bool is_in_list = line.starts_with("- ") || line.starts_with("  ");
    roff += literal(line.substr(is_in_list ? 2 : 0)) + '\n';
  }
  return roff;
}

/// Its JSON also has the page's parts, from which scripts/command_reference.py writes the manual's.
struct ManPage : Command {
  Report run() override {
    std::string page = kIntroduction + paragraphs(general_details());
    Json commands = Json::array();
    for (const auto& [title, entries] : commands_by_task()) {
      page += fmt::format(".SH {}\n", literal(title));
      for (const auto& [command, details] : entries) {
        page += fmt::format(".SS tabiya {}\n{}.\n.PP\n.EX\n{}\n.EE\n", literal(command.name),
                            literal(command.summary), literal(command.example));
        Json listed = Json::array();
        for (const auto made = command.make(); const Flag* flag : made->flags) {
          if (flag == &made->json) continue;
          const std::string value = flag->name.starts_with("--") ? flag->placeholder : "";
          page += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", literal(flag->name),
                              literal(value), literal(flag->help));
          listed.push_back(Json{{"name", flag->name},
                                {"value", value},
                                {"alias", flag->rules.alias},
                                {"required", flag->rules.required},
                                {"help", flag->help}});
        }
        page += paragraphs(details);
        commands.push_back(Json{{"task", title},
                                {"name", command.name},
                                {"summary", command.summary},
                                {"example", command.example},
                                {"flags", listed},
                                {"details", details}});
      }
    }
    page += kEnding;
    return {page, {{"page", page}, {"details", general_details()}, {"commands", commands}}};
  }
};

}  // namespace

CommandInfo completion_command() {
  return {"completion", "Print the script with which a shell completes commands and flags",
          "tabiya completion bash", create<Completion>};
}

CommandInfo man_page_command() {
  return {"man-page", "Print the man page, with every command and flag",
          "tabiya man-page | man -l -", create<ManPage>};
}

}  // namespace tabiya::app
