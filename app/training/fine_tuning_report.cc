#include "tabiya/app/training/fine_tuning_report.h"

#include <fmt/core.h>

namespace tabiya::app {
namespace {

using Outcome = leela::FineTuning::Outcome;

std::string move_match_text(const Outcome& outcome) {
  const leela::BestNet::MoveMatch& match = outcome.move_match;
  std::string text = fmt::format("Move match on {} {} positions: ", match.positions,
                                 leela::label_of(match.provenance));
  const double noise = 100 * match.noise();
  if (match.last_step == 0)
    return text + fmt::format("{:.1f}% before (±{:.1f})\n", 100 * match.best, noise);
  if (outcome.best_step == 0) {
    return text + fmt::format("{:.1f}% before, {:.1f}% at step {} (each ±{:.1f})\n",
                              100 * match.best, 100 * match.last, match.last_step, noise);
  }
  if (match.initial) text += fmt::format("{:.1f}% before, ", 100 * *match.initial);
  return text + fmt::format("{:.1f}% after (each ±{:.1f})\n", 100 * match.best, noise);
}

std::string best_step_text(const Outcome& outcome) {
  if (outcome.move_match.last_step == 0)
    return "No trained weights have been measured yet, so the best net is the first\n";
  if (outcome.best_step == 0) return "Training has not helped, so the best net is that of step 0\n";
  return fmt::format("The best net is that of step {}{}\n", outcome.best_step,
                     outcome.is_chosen ? "" : ", the latest: there are too few games to choose on");
}

std::string phases_text(const leela::PersonalReport& report) {
  std::string text = fmt::format(
      "\nMove match on the newest {} of the {} games, which the net had not seen:\n"
      "               Positions  Before   After   Gain  95% interval    Loss before, after\n",
      report.held_out_games, report.games);
  for (const leela::PhaseResult& phase : report.phases) {
    const auto& [before, after, low, high] = phase.move_match;
    text += fmt::format("  {:<13}{:>9}{:>7.1f}%{:>7.1f}%{:>+7.1f}  {:<15} {:.3f}, {:.3f}\n",
                        phase.label(), phase.positions, 100 * before, 100 * after,
                        100 * (after - before),
                        fmt::format("{:+.1f} to {:+.1f}", 100 * low, 100 * high), phase.loss.before,
                        phase.loss.after);
  }
  return text;
}

std::string blend_text(const leela::PersonalReport& report) {
  const double measured = 100 * (1 - report.measured_share);
  const double delivered = 100 * (1 - report.trained_share);
  if (delivered != measured) {
    return fmt::format(
        "It was measured with {:.0f}% of the base net blended in. The delivered net has {:.0f}%, "
        "which fits the unseen games better\n",
        measured, delivered);
  }
  return delivered > 0 ? fmt::format("It is blended with {:.0f}% of the base net\n", delivered)
                       : "";
}

std::string repertoire_text(const std::vector<leela::RepertoireLine>& lines) {
  if (lines.empty()) return "";
  std::string text =
      "\nThe commonest lines, with the player's and the nets' chances of the last move:\n"
      "  Games  Player  Before   After\n";
  for (const leela::RepertoireLine& line : lines) {
    text += fmt::format("{:>7}{:>7.0f}%{:>7.0f}%{:>7.0f}%  {}\n", line.games, 100 * line.share,
                        100 * line.before, 100 * line.after, line.text);
  }
  return text;
}

std::string level_text(const leela::PersonalReport& report) {
  std::string text =
      fmt::format("\nHuman mode has temperature {:.2f} after the opening", report.temperature);
  if (report.nodes > 1) {
    text += fmt::format(", and searches {} nodes, since the net alone errs more than the player",
                        report.nodes);
  } else if (!report.error_ratio) {
    text += ", the default";
  } else if (!report.is_too_weak) {
    // For a stronger player the ratio would mislead, since the judge overlooks what they see.
    text +=
        fmt::format(", and errs {:.2f} times as much as the player, as the base net judges them",
                    *report.error_ratio);
  }
  if (report.is_too_weak)
    text +=
        "\nIt probably cannot reach the player's level. A base net for a higher rating comes "
        "closer";
  return text + '\n';
}

}  // namespace

Report fine_tuning_report(const Outcome& outcome) {
  if (outcome.earlier) {
    return {fmt::format("{} is still the net that was finished at step {}, on {} games\n",
                        outcome.net.string(), outcome.earlier->step, outcome.earlier->games),
            {{"best_step", outcome.earlier->best_step}}};
  }
  const leela::BestNet::MoveMatch& match = outcome.move_match;
  Json json = {{"after", match.best},
               {"last", match.last},
               {"noise", match.noise()},
               {"positions", match.positions},
               {"held_out", match.provenance == leela::Provenance::kHeldOut}};
  if (match.initial) json.push_back({"before", *match.initial});
  Report report = {"", {{"move_match", json}, {"best_step", outcome.best_step}}};
  const std::optional<leela::PersonalReport>& personal = outcome.personal;
  const bool has_table =
      personal && !personal->phases.empty() && (outcome.best_step > 0 || personal->nets > 1);
  report.text =
      (has_table ? phases_text(*personal) : move_match_text(outcome)) + best_step_text(outcome);
  if (!personal) return report;
  if (outcome.best_step > 0) report.text += blend_text(*personal);
  if (personal->nets > 1) {
    report.text += fmt::format(
        "It is joined with its companions, so its policy is the mean of {} nets\n", personal->nets);
  }
  if (personal->learned_held_out)
    report.text += "After it was measured, it has learned the newest games too\n";
  report.text += repertoire_text(personal->repertoire) + level_text(*personal) + '\n';
  report.json.push_back({"personal", Json::parse(personal->json())});
  return report;
}

}  // namespace tabiya::app
