#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "python/native/bindings.h"
#include "tabiya/leela/games/stored_game.h"
#include "tabiya/leela/loader/scan.h"

namespace tabiya::python {
namespace {

using Path = std::filesystem::path;

/// Lists the folder's games and tars, oldest first.
std::vector<Path> list_folder(const Path& folder) {
  const auto refuse = [](const std::string& message) { throw Error(message); };
  const leela::FolderScan scan = leela::scan_folder(folder, {.warning = refuse});
  if (scan.sources.empty()) leela::refuse_folder_without_games(folder, scan);
  std::vector<Path> files;
  files.reserve(scan.sources.size());
  for (const std::string& name : scan.sources) files.push_back(folder / name);
  return files;
}

/// Returns each game's name, offset and size, and what is wrong with the tar.
nb::tuple list_tar(const Path& tar) {
  nb::list games;
  const std::string problem =
      leela::list_tar_games(tar, [&](std::string_view name, leela::Extent extent) {
        games.append(nb::make_tuple(text_of(name), nb::make_tuple(extent.offset, extent.size)));
      });
  return nb::make_tuple(games, text_of(problem));
}

/// Returns a row of words for each record, in V7's layout. A V6 record has zeros in V7's fields.
nb::object read_game(const Path& file, std::optional<std::pair<int64_t, int64_t>> extent) {
  leela::GameLocation location = {file};
  if (extent) location.extent = {extent->first, extent->second};
  return array_of(unlocked([&] {
    thread_local std::string bytes;
    thread_local leela::InflateBuffer buffer;
    leela::FileStamp stamp;
    leela::read_stored_game(location, bytes, stamp);
    const leela::Game game = leela::parse_game(bytes, buffer);
    const size_t size = leela::record_size(7);
    Tensor rows = Tensor::empty({std::ssize(game), static_cast<int64_t>(size / sizeof(float))});
    auto* row = reinterpret_cast<char*>(rows.mutable_values<float>().data());
    for (const leela::Record& record : game) {
      const std::string stored = leela::serialize_record(record);
      row = std::fill_n(row + stored.copy(row, size), size - stored.size(), '\0');
    }
    return rows;
  }));
}

}  // namespace

void bind_records(nb::module_& module) {
  module.def("list_folder",
             [](const Path& folder) { return unlocked([&] { return list_folder(folder); }); });
  module.def("list_tar", list_tar);
  module.def("read_game", read_game);
}

}  // namespace tabiya::python
