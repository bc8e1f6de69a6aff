#pragma once

#include <string>
#include <vector>

#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/train/listener.h"

namespace tabiya::leela {

/// Returns the files that are older than the newest `window` games, oldest first, and deletes
/// nothing. Only good games fill the window, and a file that is not all good games is never listed.
std::vector<std::string> files_to_prune(std::vector<InputFile> files, int64_t window,
                                        const WalkOptions& options, RunListener& listener);

}  // namespace tabiya::leela
