#include "tabiya/leela/run/personal_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::leela {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PairedMeans, before, after, gain_low, gain_high)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PhaseResult, name, positions, move_match, loss)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RepertoireLine, moves, text, games, share, before, after)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PersonalReport, base, step, best_step, trained_share, games,
                                   held_out_games, learned_held_out, checksum, phases, repertoire,
                                   temperature)

namespace {

constexpr int64_t kFormat = 1;
constexpr int64_t kMaxBytes = 1 << 20;

}  // namespace

std::string PhaseResult::label() const {
  if (name == "all") return "All plies";
  if (name == "opening") return "Opening";
  return "From ply " + name.substr(name.rfind('_') + 1);
}

std::optional<PersonalReport> PersonalReport::read(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kPersonalReportName;
  if (std::error_code missing; !std::filesystem::exists(file, missing)) return std::nullopt;
  try {
    const auto json = nlohmann::json::parse(read_file(file, kMaxBytes));
    if (const auto format = json.at("format").get<int64_t>(); format > kFormat) {
      throw Error(fmt::format("{}: has format {}, and this program reads up to {}", file.string(),
                              format, kFormat),
                  "use the version of tabiya that wrote it, or a later one");
    }
    auto report = json.get<PersonalReport>();
    report.measured_share = json.value("measured_share", report.trained_share);
    report.nets = json.value("nets", int64_t{1});
    report.nodes = json.value("nodes", int64_t{1});
    report.is_too_weak = json.value("is_too_weak", false);
    if (json.contains("error_ratio")) report.error_ratio = json["error_ratio"].get<double>();
    return report;
  } catch (const nlohmann::json::exception& error) {
    throw Error(fmt::format("{}: is not the report of a run: {}", file.string(), error.what()),
                "move it away, and repeat the command that trains the run");
  }
}

std::string PersonalReport::json() const {
  nlohmann::json json = *this;
  json["format"] = kFormat;
  json["measured_share"] = measured_share;
  json["nets"] = nets;
  json["nodes"] = nodes;
  json["is_too_weak"] = is_too_weak;
  if (error_ratio) json["error_ratio"] = *error_ratio;
  return json.dump(2) + '\n';
}

}  // namespace tabiya::leela
