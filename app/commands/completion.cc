#include <fmt/ranges.h>

#include <map>
#include <set>

#include "tabiya/app/commands/commands.h"

namespace tabiya::app {
namespace {

/// What may follow each run of command words, such as "" or "data sample".
std::map<std::string, std::set<std::string>> next_words() {
  std::map<std::string, std::set<std::string>> next = {{"", {"--help", "--version"}}};
  for (const Command& command : all_commands()) {
    if (!command.is_listed) continue;
    const size_t space = command.name.find(' ');
    next[""].insert(command.name.substr(0, space));
    if (space != std::string::npos)
      next[command.name.substr(0, space)].insert(command.name.substr(space + 1));
    for (const Flag& flag : command.flags + Flags{json_flag(), {"--help"}}) {
      if (flag.name.starts_with("--")) next[command.name].insert(flag.name);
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

Report completion(const Arguments& arguments) {
  const std::map<std::string, std::string (*)()> shells = {
      {"bash", for_bash}, {"fish", for_fish}, {"zsh", for_zsh}};
  const std::string shell = *arguments.text("SHELL");
  if (!shells.contains(shell))
    throw UsageError(fmt::format("unknown shell \"{}\"", shell), "use bash, zsh or fish");
  const std::string script = shells.at(shell)();
  return {script, {{"script", script}}};
}

}  // namespace

Command completion_command() {
  return {
      .name = "completion",
      .summary = "Print the script with which a shell completes commands and flags",
      .example = "tabiya completion bash",
      .flags = {{.name = "SHELL", .value = "NAME", .help = "bash, zsh or fish", .required = true}},
      .run = completion,
  };
}

}  // namespace tabiya::app
