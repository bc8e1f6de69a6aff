#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/chess/pgn.h"

namespace tabiya::leela {

/// Returns a time control in the standard's form, in seconds and without an increment of 0, or
/// nothing if it cannot be read. It also reads "90 min + 30 sec" and "1 in 5 days". A period's
/// length without a unit counts in `unit` seconds, and an increment without one in seconds.
std::optional<std::string> standard_time_control(std::string_view text, double unit = 1);

/// Returns the standard time controls that a tag of this game may mean: none if it cannot be read,
/// and two if nothing shows whether it counts seconds, as the standard says, or minutes, as
/// tournaments write "90+30".
std::vector<std::string> readings_of(std::string_view tag, const chess::PgnGame& game);

/// The categories of time controls, from "ultrabullet" to "correspondence".
const std::vector<std::string>& time_category_names();
/// Returns the category of a standard time control. The limits are Lichess's, unless the tags show
/// that the game is from Chess.com.
std::string_view time_category_of(std::string_view control, const chess::PgnTags& tags = {});

}  // namespace tabiya::leela
