#pragma once

#include <map>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tests/app/program.h"
#include "tests/leela/search/helpers.h"

namespace tabiya::app::testing {

/// Writes a small net and a book of short games, and returns a self-play command for them whose
/// rounds have 64 positions. It lacks --out.
inline Words short_selfplay(const std::filesystem::path& folder) {
  leela::save_net(folder / "net.pb.gz", tabiya::testing::fresh_net());
  write_file(folder / "book.epd",
             "k7/8/1K6/8/8/8/8/2Q5 w - - 88 60\n8/8/8/3k4/8/8/R7/R3K3 b - - 90 60\n");
  return {"train",        "--from",
          "net.pb.gz",    "--selfplay",
          "--book",       "book.epd",
          "--nodes",      "4",
          "--batch-size", "16",
          "--set",        "training.schedule={steps_per_network: 16 max_uses_per_position: 4}",
          "--set",        "export.allow_unplayable=true"};
}

/// What a self-play run has made, keyed by path. It leaves out what holds times or paths.
inline std::map<std::string, std::string> products_of(const std::filesystem::path& run) {
  std::map<std::string, std::string> files;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(run)) {
    const std::string name = entry.path().lexically_relative(run);
    if (name.ends_with(".gz") || name == "selfplay.json") files[name] = read_file(entry, 1 << 20);
  }
  return files;
}

}  // namespace tabiya::app::testing
