#pragma once

#include <optional>
#include <string>
#include <vector>

#include "tabiya/leela/recipes/report/curves.h"
#include "tabiya/leela/run/personal_report.h"

namespace tabiya::leela {

/// What is known of a run.
struct RunFacts {
  StoredRun run;
  std::vector<Curve> curves;
  std::optional<PersonalReport> personal;
  int64_t step = 0;
  bool has_net = false;
  bool has_diverged = false;
  bool is_live = false;  ///< It is training now.
};

/// What a report opens with.
struct Verdict {
  struct Figure {
    std::string label;
    std::string value;
    std::string note;
  };
  struct Command {
    std::string purpose;
    std::string line;
  };

  std::string status;  ///< As in "Stopped at step 300 of 1,000".
  std::string text;    ///< A sentence or two.
  bool is_warning = false;
  std::vector<Figure> figures;
  std::vector<Command> commands;  ///< The one to run next comes first.
};

/// It claims a gain only where the interval, if the run has one, excludes zero.
Verdict verdict_of(const RunFacts& facts);

/// A sentence that compares several runs by the strongest measure that all of them have.
std::string comparison_of(const std::vector<RunFacts>& runs, const std::vector<std::string>& names);

/// Formats a count as in "1,234,567".
std::string grouped(int64_t count);

}  // namespace tabiya::leela
