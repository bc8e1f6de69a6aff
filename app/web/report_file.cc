#include "tabiya/app/web/report_file.h"

#include <algorithm>
#include <fstream>
#include <utility>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/app/web/pages.h"
#include "tabiya/leela/recipes/report/report_data.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/util/command_text.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::app {

std::string report_page(const std::vector<leela::StoredRun>& runs, bool is_live) {
  return web_page("report.html", leela::report_data(runs, is_live));
}

void write_own_report(const leela::StoredRun& run, bool is_live) {
  using Existing = leela::OutputOwner::Existing;
  const std::filesystem::path file = run.report_file();
  const std::string page = report_page({run}, is_live);
  std::string old(page.size() + 1, '\0');
  std::error_code missing;
  const bool exists = std::filesystem::is_regular_file(file, missing);
  old.resize(exists ? std::ifstream(file).read(old.data(), std::ssize(old)).gcount() : 0);
  if (old == page) return;
  leela::OutputOwner(is_report(old) ? Existing::kOverwrite : Existing::kRefuseAll)
      .write(file, page);
}

void ReportUpdater::update_if_due() {
  is_training_ = true;
  const double start = clock_.elapsed().count();
  if (start < next_seconds_) return;
  write(/*is_live=*/true);
  next_seconds_ = start + std::max(30.0, 100 * (clock_.elapsed().count() - start));
}

Report ReportUpdater::finish() {
  is_training_ = false;
  if (!write(/*is_live=*/false)) return {};
  const std::string file = folder_ / leela::kReportName;
  return {"Report: " + leela::short_path(file) + '\n', {{"report", file}}};
}

bool ReportUpdater::write(bool is_live) {
  try {
    write_own_report(leela::StoredRun::open(folder_), is_live);
    return true;
  } catch (const std::exception& error) {
    if (!std::exchange(has_warned_, true))
      warn(std::string("the report is not updated: ") + error.what());
    return false;
  }
}

Report play_report(const std::filesystem::path& folder) {
  const std::string command =
      leela::program_word() + " play " +
      leela::shell_word(folder.native().starts_with('-') ? "." / folder : folder);
  return {"To play it in your browser:\n  " + command + '\n', {{"play_command", command}}};
}

}  // namespace tabiya::app
