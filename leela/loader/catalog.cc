#include "tabiya/leela/loader/catalog.h"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/loader/selection.h"
#include "tabiya/leela/loader/stop.h"

namespace tabiya::leela {
namespace {

constexpr size_t kMaxNotices = 20;

/// Moving a file keeps its size and its time of modification.
uint64_t fingerprint_of(const FileStamp& stamp) {
  return RandomKey(stamp.size).split(stamp.modified).bits();
}

}  // namespace

Catalog::Catalog(const ProviderSpec& spec, const LoaderOptions& options, Workers& workers)
    : folder_(spec.directory), options_(options), workers_(workers) {
  FolderScan scan;
  {
    const Timer timer(tally_.scan_seconds);
    if (options.watch && !spec.selection) watcher_ = std::make_unique<Watcher>(spec, options);
    scan = watcher_         ? watcher_->start()
           : spec.selection ? select_files(spec, options)
                            : scan_folder(folder_, options);
  }
  by_name_hash_.reserve(scan.sources.size());
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  for (std::string& name : scan.sources) add(std::move(name), now.count());
  uint32_t unseen = size();
  while (unseen > 0 && count_games(unseen - 1) == 0) --unseen;
  if (unseen == 0 && (spec.selection || !options.wait_for_games))
    refuse_folder_without_games(folder_, scan);
  skip(scan);
  if (spec.selection && spec.selection->newest_games > 0) keep_newest(*spec.selection);
}

void Catalog::keep_newest(const FileSelection& selection) {
  int64_t wanted = selection.newest_games;
  uint32_t oldest = 0;
  each_source_backwards([&](uint32_t source) { return wanted -= count_games(oldest = source); });
  if (wanted > 0 && !selection.allows_fewer) {
    throw Error(
        fmt::format("{}: {} has {} of the {} games that the config asks for", selection.place,
                    folder_.string(), selection.newest_games - wanted, selection.newest_games),
        "lower num_chunks or set allow_less_chunks, which a textproto calls newest_games and "
        "allow_fewer_games");
  }
  games_left_out_ = static_cast<uint32_t>(std::max<int64_t>(-wanted, 0));
  sources_.erase(sources_.begin(), sources_.begin() + oldest);
  by_name_hash_.clear();
  for (uint32_t source = 0; source < size(); ++source)
    by_name_hash_[sources_[source].name_hash] = source;
}

FolderNews Catalog::refresh() {
  if (!watcher_) return std::exchange(news_, {});
  for (Watcher::Event& event : watcher_->take()) events_.push_back(std::move(event));
  // Indexing may throw Interrupted, so events_ and news_ are members that survive the call.
  for (; !events_.empty(); events_.pop_front())
    std::visit([this](const auto& event) { note(event); }, events_.front());
  return std::exchange(news_, {});
}

std::optional<uint32_t> Catalog::find(const std::string& name) const {
  return find_hash(hash_of_name(name));
}

uint64_t Catalog::digest(uint32_t source) const {
  return sources_[source].tar ? sources_[source].tar->digest : 0;
}

std::optional<uint32_t> Catalog::find_hash(uint64_t name_hash) const {
  const auto found = by_name_hash_.find(name_hash);
  if (found == by_name_hash_.end()) return std::nullopt;
  return found->second;
}

bool Catalog::was_replaced(GameId game, FileStamp stamp) {
  const Source& source = sources_[game.source];
  if (source.tar && !source.is_replaced && stamp.exists() && stamp != source.tar->index.stamp) {
    note_tar({source.name, FileStamp::of(folder_ / source.name)}, game.source);
  }
  return source.is_replaced;
}

uint32_t Catalog::count_games(uint32_t source) {
  if (!is_tar(name(source))) return 1;
  if (!sources_[source].tar) adopt(source, read_index(name(source)));
  return sources_[source].tar->count;
}

void Catalog::each_source_backwards(FunctionRef<int64_t(uint32_t)> visit) {
  std::map<uint32_t, Job<TarIndex>> ahead;
  uint32_t started = size();
  for (uint32_t source = size(); source-- > 0;) {
    if (auto job = ahead.extract(source)) {
      const Timer timer(tally_.index_seconds);
      adopt(source, await(job.mapped(), options_));
    }
    if (is_replaced(source)) continue;
    const int64_t wanted = visit(source);
    if (wanted <= 0) return;
    if (!is_tar(name(source))) continue;
    // Estimate how many more tars are needed, assuming that all are the size of this one.
    const int64_t likely = wanted / std::max<int64_t>(count_games(source), 1);
    const int64_t reach = std::min<int64_t>({likely, 4 * workers_.threads(), source});
    for (started = std::min(started, source); started > source - reach;) {
      --started;
      if (is_tar(name(started)) && !sources_[started].tar) {
        ahead.emplace(started, start_indexing(name(started)));
      }
    }
  }
}

void Catalog::hold(GameId game) {
  if (Tar* tar = sources_[game.source].tar.get()) ++tar->holders;
}

void Catalog::release(GameId game) {
  if (Tar* tar = sources_[game.source].tar.get()) --tar->holders;
  drop_index_unless_held(game.source);
}

void Catalog::drop_index_unless_held(uint32_t source) {
  Tar* tar = sources_[source].tar.get();
  if (tar != nullptr && tar->holders == 0) tar->index.members = std::vector<TarIndex::Member>();
}

void Catalog::doubt(GameId game, FileStamp stamp) {
  if (watcher_ && !is_tar(name(game.source))) watcher_->doubt(name(game.source), stamp);
}

GameLocation Catalog::locate(GameId game) {
  GameLocation location = {.file = folder_ / name(game.source)};
  if (!is_tar(location.file)) return location;
  const uint32_t count = count_games(game.source);
  std::vector<TarIndex::Member>& members = sources_[game.source].tar->index.members;
  if (members.empty()) {
    members = read_index(name(game.source)).members;
    members.resize(count);  // If the tar has shrunk, the games that it has lost read as empty.
  }
  location.extent = members.at(game.member).extent();
  return location;
}

RandomKey Catalog::split(RandomKey key, GameId game) const {
  return key.split(sources_[game.source].name_hash).split(game.member);
}

std::string Catalog::describe(GameId game) {
  const GameLocation location = locate(game);
  if (!location.extent) return location.file;
  std::string member = fmt::format("game {}", game.member + 1);
  list_tar_games(location.file, [&](std::string_view name, Extent extent) {
    if (extent.offset == location.extent->offset) member = name;
  });
  return location.file + ": " + member;
}

uint32_t Catalog::add(std::string name, int64_t known_since) {
  const uint32_t source = size();
  sources_.push_back({.known_since = known_since});
  assign_name(source, std::move(name));
  ++tally_.files;
  return source;
}

void Catalog::assign_name(uint32_t source, std::string name) {
  const uint64_t name_hash = hash_of_name(name);
  if (const auto [entry, is_new] = by_name_hash_.emplace(name_hash, source); !is_new) {
    sources_[entry->second].is_replaced = true;
    news_.replaced.insert(std::exchange(entry->second, source));
  }
  sources_[source].name = std::move(name);
  sources_[source].name_hash = name_hash;
}

void Catalog::skip(const FolderScan& scan) {
  const int64_t count = std::ssize(scan.packed_archives) + std::ssize(scan.others);
  tally_.files += count;
  tally_.skipped_files += count;
  size_t& named = scan.packed_archives.empty() ? named_others_ : named_packed_archives_;
  if ((count == 0 && scan.hidden.empty()) || ++named > kMaxNotices) return;
  tell_of_skipped_files(folder_, scan, options_);
}

Job<TarIndex> Catalog::start_indexing(const std::string& name) {
  return workers_.start(
      [tar = folder_ / name, cache = options_.index_cache] { return index_tar(tar, cache); },
      /*urgent=*/true);
}

TarIndex Catalog::read_index(const std::string& name) {
  const Timer timer(tally_.index_seconds);
  Job<TarIndex> job = start_indexing(name);
  return await(job, options_);
}

void Catalog::adopt(uint32_t source, TarIndex index) {
  if (!sources_[source].tar) sources_[source].tar = std::make_unique<Tar>();
  Tar& tar = *sources_[source].tar;
  tar.count = static_cast<uint32_t>(index.members.size());
  tar.digest = index.digest(tar.count);
  tar.index = std::move(index);
  if (tar.index.problem.empty() || std::exchange(tar.was_warned_of, true)) return;
  tally_.skipped_files += tar.count == 0 ? 1 : 0;
  options_.warning(fmt::format("{}: {}; whole games found in it: {}",
                               (folder_ / name(source)).string(), tar.index.problem, tar.count));
}

void Catalog::note(const Watcher::Sighting& sighting) {
  if (kind_of_file(sighting.name) != FileKind::kSource) {
    FolderScan scan;
    scan.add(sighting.name);
    return skip(scan);
  }
  if (const std::optional<uint32_t> moved = origin_of(sighting)) {
    by_name_hash_.erase(sources_[*moved].name_hash);
    assign_name(*moved, sighting.name);
    news_.rewritten.insert(*moved);  // Reads under the old name may have failed.
  }
  const std::optional<uint32_t> known = find(sighting.name);
  if (is_tar(sighting.name)) return note_tar(sighting, known);
  // All files seem new when a mount comes back, so the modification time decides.
  if (known && !(sighting.is_new && sighting.stamp.modified > sources_[*known].known_since)) {
    news_.rewritten.insert(*known);
  } else {
    news_.arrivals.push_back({add(sighting.name, sighting.stamp.modified), 0, 1});
  }
}

void Catalog::note(Watcher::Departure departure) {
  const std::optional<uint32_t> source = find_hash(departure.name_hash);
  if (!source) return;
  if (const Tar* tar = sources_[*source].tar.get()) {
    departed_[0].add(fingerprint_of(tar->index.stamp), *source);
  } else {
    departed_[0].add(name(*source), *source);
  }
}

void Catalog::note(Watcher::RescanEnded) { departed_[1] = std::exchange(departed_[0], {}); }

std::optional<uint32_t> Catalog::origin_of(const Watcher::Sighting& sighting) {
  if (sighting.renamed_from) {
    const std::optional<uint32_t> source = find_hash(*sighting.renamed_from);
    if (source && is_tar(name(*source)) == is_tar(sighting.name)) return source;
  }
  if (find(sighting.name)) return std::nullopt;
  const auto is_gone = [&](uint32_t source) {
    return !is_replaced(source) && !FileStamp::of(folder_ / name(source)).exists();
  };
  // A different file that merely has the same name has a later modification time.
  const auto is_same_file = [&](uint32_t source) {
    return sighting.stamp.modified <= sources_[source].known_since && is_gone(source);
  };
  for (MissingFiles& departed : departed_) {
    if (const auto source = departed.take(fingerprint_of(sighting.stamp), is_gone)) return source;
    if (const auto source = departed.take(sighting.name, is_same_file)) return source;
  }
  return std::nullopt;
}

void Catalog::note_tar(const Watcher::Sighting& sighting, std::optional<uint32_t> known) {
  const Tar* before = known ? sources_[*known].tar.get() : nullptr;
  // A tar that no window has needed yet is indexed when one does.
  if (known && before == nullptr && sighting.stamp.modified <= sources_[*known].known_since) return;
  // A tar that could not be read is tried again, changed or not.
  if (before != nullptr && before->index.stamp == sighting.stamp && !before->index.is_unreadable) {
    return;
  }
  TarIndex index = read_index(sighting.name);
  if (known && index.is_unreadable) return;
  const auto count = static_cast<uint32_t>(index.members.size());
  const bool has_grown = before != nullptr && index.digest(before->count) == before->digest;
  const uint32_t first = has_grown ? before->count : 0;
  if (has_grown) news_.rewritten.insert(*known);
  const uint32_t source = has_grown ? *known : add(sighting.name, sighting.stamp.modified);
  adopt(source, std::move(index));
  if (count > first) news_.arrivals.push_back({source, first, count});
}

}  // namespace tabiya::leela
