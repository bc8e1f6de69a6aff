#include "tabiya/app/play/selfplay_flags.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "tabiya/app/cli/signals.h"
#include "tabiya/leela/play/engine.h"
#include "tabiya/leela/recipes/preset_folder.h"
#include "tabiya/leela/util/duration.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {

leela::SelfPlaySettings SelfPlayFlags::over(leela::SelfPlaySettings settings,
                                            const std::optional<std::string>& encoding) const {
  settings.nodes = nodes.value_or(settings.nodes);
  if (search) {
    using enum leela::SelfPlaySearch;
    settings.search = *search == "gumbel" ? kGumbel : *search == "puct" ? kPuct : kReview;
  }
  if (book || chess960) {
    settings.chess960 = chess960;
    settings.book = book ? leela::path_for_config("--book", *book) : "";
    settings.encoding = encoding.value_or("");
  }
  settings.opening_plies = opening_plies.value_or(settings.opening_plies);
  if (syzygy) {
    // A run stores its settings, and may go on from another working folder.
    std::string list = *syzygy;
    std::ranges::replace(list, ':', ',');
    std::vector<std::string> folders = split_list(list);
    std::erase(folders, "");
    for (std::string& folder : folders) folder = leela::path_for_config("--syzygy-paths", folder);
    settings.syzygy_paths = fmt::format("{}", fmt::join(folders, ":"));
  }
  settings.resign_threshold = resign.value_or(settings.resign_threshold);
  if (precision) settings.precision = precision.get();
  return settings;
}

PlayedGames play_games(Command& command, const leela::GameOrder& order, Device device,
                       const leela::RankJob& job) {
  warn(leela::load_player(order.net, /*needs_value=*/true).warnings);
  ProgressLine line;
  std::optional<int64_t> found;
  const auto show = [&](int64_t games, int64_t positions) {
    if (!found) found = games;
    if (!line.is_due() || games == *found) return;
    const double seconds_each =
        line.elapsed() / static_cast<double>((games - *found) * job.ranks());
    const double left = seconds_each * static_cast<double>(order.end - games * job.ranks());
    line.show(fmt::format(
        "{} played  {:.0f} positions/s  {} left", leela::count_of(games * job.ranks(), "game"),
        static_cast<double>(positions * job.ranks()) / line.elapsed(),
        leela::format_duration(std::max(0.0, std::min(left, order.seconds - line.elapsed())))));
  };
  leela::GameMaker maker({device, job, &stop_flag(), show}, command.listener);
  maker.prepare(order.settings);
  leela::claim_game_folder(order, command.outputs());
  catch_stop_signals();
  PlayedGames played;
  played.stopped = !maker.make(order, played.tally) && stop_flag();
  played.new_positions = maker.new_positions();
  played.seconds = line.elapsed();
  return played;
}

}  // namespace tabiya::app
