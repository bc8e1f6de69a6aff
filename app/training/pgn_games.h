#pragma once

#include <filesystem>

#include "tabiya/app/cli/command.h"

namespace tabiya::app {

/// Converts the games of --pgn into `folder`, whole or not at all, and returns the counts. If an
/// earlier call has put the same games there, it does nothing, and other games are an Error.
Json::Object convert_pgn_once(const Arguments& arguments, const std::filesystem::path& folder);
/// Whether that has made the folder.
bool is_converted_pgn(const std::filesystem::path& folder);

}  // namespace tabiya::app
