#pragma once

#include <functional>
#include <string>
#include <vector>

namespace tabiya::leela {

/// Returns the files that a path stands for. A folder stands for the PGN files within it, and for
/// the archives that hold some, in the order of their names. `warning` is told what else it has.
/// "-" is stdin. A missing path, or a folder without PGN, is an Error.
std::vector<std::string> find_pgn_files(const std::string& path,
                                        const std::function<void(const std::string&)>& warning);

}  // namespace tabiya::leela
