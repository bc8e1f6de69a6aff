#include <fmt/core.h>

#include "tabiya/app/commands/commands.h"

namespace tabiya::app {
namespace {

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
It reads the configs, games and nets of lczero\-training unchanged.
.B tabiya demo
trains a first net in a minute.
.PP
Every command takes
.BR \-\-help ,
and
.B \-\-json
to print its result as one JSON object.
Results go to stdout, and progress and messages to stderr.
.SH COMMANDS
)";

constexpr const char* kEnding = R"(.SH EXIT STATUS
0 on success, also if a signal has made a run save and stop; 2 for bad usage; 1 for any other failure.
.SH SEE ALSO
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

Report man_page(const Arguments& /*arguments*/) {
  std::string page = kIntroduction;
  for (const Command& command : all_commands()) {
    if (!command.is_listed) continue;
    page += fmt::format(".SS tabiya {}\n{}.\n.PP\n.EX\n{}\n.EE\n", literal(command.name),
                        literal(command.summary), literal(command.example));
    for (const Flag& flag : command.flags) {
      page +=
          fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", literal(flag.name),
                      literal(flag.name.starts_with("--") ? flag.value : ""), literal(flag.help));
    }
  }
  page += kEnding;
  return {page, {{"page", page}}};
}

}  // namespace

Command man_page_command() {
  return {
      .name = "man-page",
      .summary = "Print the man page, with every command and flag",
      .example = "tabiya man-page | man -l -",
      .run = man_page,
  };
}

}  // namespace tabiya::app
