#include "tabiya/leela/recipes/pgn_origin.h"

#include <fmt/core.h>

#include <algorithm>
#include <regex>
#include <sstream>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/pgn/filter.h"
#include "tabiya/leela/games/walk.h"
#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/records/game.h"
#include "tabiya/leela/util/checksum.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr const char* kOriginName = ".origin";
constexpr std::string_view kFormatPrefix = "tabiya pgn origin ";
constexpr int kOriginFormat = 2;
constexpr int64_t kMaxOriginBytes = 1 << 26;

bool is_pack_name(const std::string& name) {
  static const std::regex kName(R"((games-(\d+-)?\d{6,}|(selection|newest)-\d+)\.tar)");
  return std::regex_match(name, kName);
}

std::vector<std::string> pack_names(const fs::path& folder) {
  std::vector<std::string> names = entry_names(folder);
  std::erase_if(names, [](const std::string& name) { return !is_pack_name(name); });
  return names;
}

/// A tar's own bytes hold the time of its writing, so this covers only the games' records.
std::string checksum_of_games(const fs::path& folder) {
  std::vector<InputFile> files;
  for (const std::string& name : pack_names(folder)) files.push_back({folder / name, name});
  std::string checksum;
  GameWalk walk(files, {.warning = [&](const std::string& fault) { checksum += fault; }});
  walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
    return [&, own = text_checksum(serialize_game(game.records))] {
      checksum = text_checksum(checksum + own);
    };
  }});
  return checksum;
}

}  // namespace

PgnOrigin::PgnOrigin(const std::vector<std::string>& files, const std::string& settings) {
  for (const std::string& file : files) {
    std::error_code is_pipe;
    const auto size = fs::file_size(file, is_pipe);
    if (is_pipe || file == "-") {
      has_pipe_ = true;
      sources_ += "a pipe\n";
      continue;
    }
    sources_ += fmt::format("{} bytes, checksum {}\n", size, file_checksum(file));
    sizes_ += fmt::format("{} bytes\n", size);
  }
  sources_ += settings;
  sizes_ += settings;
}

bool PgnOrigin::exists_in(const fs::path& folder) {
  std::error_code missing;
  return fs::exists(folder / kOriginName, missing);
}

std::optional<PgnOrigin> PgnOrigin::read(const fs::path& folder) {
  if (!exists_in(folder)) return std::nullopt;
  std::istringstream lines(read_file(folder / kOriginName, kMaxOriginBytes));
  std::string line;
  if (!std::getline(lines, line) || !line.starts_with(kFormatPrefix)) return std::nullopt;
  const int64_t format = std::strtoll(line.c_str() + kFormatPrefix.size(), nullptr, 10);
  if (format > kOriginFormat) {
    throw Error(fmt::format("{}: has format {}, and this program reads up to {}",
                            (folder / kOriginName).string(), format, kOriginFormat),
                "use the version of tabiya that wrote it, or a later one");
  }
  PgnOrigin origin;
  origin.has_checksums_ = format > 1;
  const std::regex tar_line(R"(wrote (\S+), checksum (\w+))");
  while (std::getline(lines, line)) {
    if (std::smatch parts; line.starts_with("wrote ") && std::regex_match(line, parts, tar_line)) {
      origin.tars_[parts[1]] = parts[2];
    } else {
      origin.sources_ += line + '\n';
    }
  }
  return origin;
}

PgnOrigin::Match PgnOrigin::compare_with(const PgnOrigin& stored) const {
  if (has_pipe_ ||
      folded_name(stored.sources_) != folded_name(stored.has_checksums_ ? sources_ : sizes_)) {
    return Match::kDifferent;
  }
  return stored.has_checksums_ ? Match::kSame : Match::kSameSizes;
}

void PgnOrigin::write(const fs::path& folder) const {
  std::string text = fmt::format("{}{}\n{}", kFormatPrefix, kOriginFormat, sources_);
  for (const std::string& name : pack_names(folder))
    text += fmt::format("wrote {}, checksum {}\n", name, file_checksum(folder / name));
  write_file(folder / kOriginName, text);
}

std::vector<std::string> PgnOrigin::own_names(const fs::path& folder) const {
  std::vector<std::string> names = pack_names(folder);
  std::erase_if(names, [&](const std::string& name) {
    const auto listed = tars_.find(name);
    return has_checksums_ &&
           (listed == tars_.end() || listed->second != file_checksum(folder / name));
  });
  names.emplace_back(kOriginName);
  return names;
}

bool PgnOrigin::is_intact(const fs::path& folder) const {
  std::vector<std::string> own = own_names(folder);
  own.pop_back();
  const auto ignore = [](const std::string&) {};
  return (!has_checksums_ || own.size() == tars_.size()) &&
         scan_folder(folder, {.notice = ignore, .warning = ignore}).sources == own;
}

bool hold_same_games(const fs::path& a, const fs::path& b) {
  return checksum_of_games(a) == checksum_of_games(b);
}

}  // namespace tabiya::leela
