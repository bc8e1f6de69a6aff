#include <fmt/core.h>

#include "tabiya/app/cli/command.h"
#include "tabiya/app/web/report_file.h"
#include "tabiya/leela/recipes/report/report_data.h"
#include "tabiya/leela/run/personal_report.h"

namespace tabiya::app {
namespace {

struct WriteReport : Command {
  Flag paths{*this, "RUN", "RUN", "A run's --out folder, config file or folder of checkpoints",
             kRequiredList};
  Output output{*this, "--output", "FILE",
                "The HTML file (default: report.html, which for one run is in its folder)"};
  Overwrite overwrite{*this};

  Report run() override {
    if (paths.given.size() > leela::kMaxReportedRuns)
      throw UsageError(fmt::format("a report holds at most {} runs", leela::kMaxReportedRuns));
    std::vector<leela::StoredRun> runs;
    for (const std::string& path : paths.given)
      outputs().add_inputs(runs.emplace_back(leela::StoredRun::open(path)).config);
    for (const leela::StoredRun& run : runs) {
      if (const auto net = run.net()) outputs().add_input(*net);
      outputs().add_input(run.folder / leela::kPersonalReportName);
      if (std::error_code missing; !std::filesystem::exists(run.folder, missing)) {
        throw Error(run.folder.string() + ": does not exist, so the run has not started",
                    "train it first, or run this command in the folder where it was trained");
      }
    }
    const bool is_own = runs.size() == 1 && !output;
    const std::string file =
        is_own ? runs[0].report_file().string() : output.value_or(leela::kReportName);
    if (is_own && !overwrite) {
      write_own_report(runs[0]);
    } else {
      outputs().claim(file);
      outputs().write(file, report_page(runs));
    }
    return {fmt::format("Report: {}\n", file), {{"report", file}}};
  }
};

}  // namespace

CommandInfo report_command() {
  return {"report", "Write a web page with the curves and results of one run or several",
          "tabiya report run other-run --output both.html", create<WriteReport>};
}

}  // namespace tabiya::app
