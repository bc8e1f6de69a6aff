#include "tabiya/leela/loader/watcher.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <utility>

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr uint32_t kEvents =
    IN_CREATE | IN_MODIFY | IN_CLOSE_WRITE | IN_MOVED_TO | IN_MOVED_FROM | IN_DELETE;
/// The pause between reads of the events, so that a busy writer cannot keep the thread awake.
constexpr int kPauseMilliseconds = 50;

}  // namespace

Watcher::Watcher(ProviderSpec spec, const LoaderOptions& options)
    : spec_(std::move(spec)),
      options_(options),
      events_(spec_.inotify ? inotify_init1(IN_NONBLOCK | IN_CLOEXEC) : -1),
      wake_(eventfd(0, EFD_CLOEXEC)) {
  if (spec_.inotify && events_.get() < 0) watch_error_ = errno;
}

Watcher::~Watcher() {
  closing_ = true;
  eventfd_write(wake_.get(), 1);
  if (thread_.joinable()) thread_.join();
}

FolderScan Watcher::start() {
  FolderScan scan =
      scan_folder(spec_.directory, options_, [&](const std::string& name) { watch_folder(name); });
  for (const auto* names : {&scan.sources, &scan.packed_archives, &scan.others}) {
    for (const std::string& name : *names) known_.insert(hash_of_name(name));
  }
  thread_ = std::thread([this] { run(); });
  return scan;
}

std::vector<Watcher::Event> Watcher::take() {
  std::unique_lock lock(mutex_);
  std::vector<Event> seen = std::exchange(pending_, {});
  const int error = watch_error_;
  lock.unlock();
  if (error != 0 && !std::exchange(told_of_error_, true)) {
    options_.notice(
        fmt::format("{}: inotify has failed ({}), so new games may take {} s to be found",
                    spec_.directory, std::generic_category().message(error), spec_.rescan_seconds));
  }
  return seen;
}

void Watcher::doubt(const std::string& name, FileStamp stamp) {
  const std::lock_guard lock(mutex_);
  doubted_[name] = stamp;
}

void Watcher::watch_folder(const std::string& prefix) {
  if (events_.get() < 0) return;
  const int watch =
      inotify_add_watch(events_.get(), (fs::path(spec_.directory) / prefix).c_str(), kEvents);
  if (watch >= 0) {
    prefixes_[watch] = prefix;
  } else if (errno == ENOSPC || errno == ENOMEM) {
    const std::lock_guard lock(mutex_);
    watch_error_ = errno;
  }
}

void Watcher::run() {
  const std::chrono::duration<double> interval(spec_.rescan_seconds);
  Clock::time_point last_scan = Clock::now();
  while (!closing_) {
    pollfd wake = {.fd = wake_.get(), .events = POLLIN};
    poll(&wake, 1, kPauseMilliseconds);
    std::set<std::string> earlier = created_;
    bool needs_rescan = read_events();
    std::erase_if(earlier, [&](const std::string& name) { return created_.erase(name) == 0; });
    needs_rescan = report_links(earlier) || needs_rescan;
    if (!needs_rescan && Clock::now() - last_scan < interval) continue;
    rescan();
    last_scan = Clock::now();
  }
}

bool Watcher::read_events() {
  bool needs_rescan = false;
  alignas(inotify_event) std::array<char, 1 << 16> buffer;
  ssize_t size = 0;
  while (!closing_ && (size = ::read(events_.get(), buffer.data(), buffer.size())) > 0) {
    for (const char* at = buffer.data(); at < buffer.data() + size;) {
      const auto& event = *reinterpret_cast<const inotify_event*>(at);
      at += sizeof event + event.len;
      const auto is = [&](uint32_t kinds) { return (event.mask & kinds) != 0; };
      if (is(IN_Q_OVERFLOW)) {
        open_.clear();  // Their close events may be among the lost ones.
        needs_rescan = true;
      }
      if (is(IN_IGNORED)) prefixes_.erase(event.wd);
      const auto prefix = prefixes_.find(event.wd);
      if (event.len == 0 || event.name[0] == '.' || prefix == prefixes_.end()) continue;
      if (is(IN_ISDIR)) {
        needs_rescan = needs_rescan || is(IN_CREATE | IN_MOVED_TO);
        continue;
      }
      const std::string name = prefix->second + event.name;
      created_.erase(name);
      open_.erase(name);
      if (is(IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO)) known_.erase(hash_of_name(name));
      if (is(IN_CREATE)) created_.insert(name);
      if (is(IN_MODIFY)) open_.insert(name);
      if (is(IN_CLOSE_WRITE)) report(name);
      if (is(IN_MOVED_FROM)) {
        rename_cookie_ = event.cookie;
        rename_source_ = hash_of_name(name);
        publish(Departure{rename_source_});
      }
      if (is(IN_MOVED_TO)) {
        if (event.cookie == rename_cookie_) rename_target_ = name;
        needs_rescan = report_links({name}) || needs_rescan;
        rename_target_.clear();
      }
    }
  }
  return needs_rescan;
}

/// A name that has contents though nobody wrote to it is a link, and no close event will announce
/// it.
bool Watcher::report_links(const std::set<std::string>& names) {
  bool has_folder = false;
  for (const std::string& name : names) {
    const fs::path path = fs::path(spec_.directory) / name;
    std::error_code unknown;
    has_folder = has_folder || fs::is_directory(path, unknown);
    if (fs::is_regular_file(path, unknown) && !fs::is_empty(path, unknown)) report(name);
  }
  return has_folder;
}

std::optional<std::vector<std::string>> Watcher::list_files() {
  FolderScan scan;
  try {
    scan = scan_folder(spec_.directory, {.stop = &closing_, .warning = [](const std::string&) {}},
                       [&](const std::string& prefix) { watch_folder(prefix); });
  } catch (const std::exception&) {
    return std::nullopt;  // The readers report a folder that has gone.
  }
  for (auto* names : {&scan.packed_archives, &scan.others})
    std::ranges::move(*names, std::back_inserter(scan.sources));
  return std::move(scan.sources);
}

void Watcher::forget_all_but(const std::vector<std::string>& names) {
  std::unordered_set<uint64_t> departed = std::exchange(known_, {});
  for (const std::string& name : names) known_.insert(departed.extract(hash_of_name(name)));
  for (const uint64_t name_hash : departed) publish(Departure{name_hash});
}

void Watcher::rescan() {
  const std::optional<std::vector<std::string>> names = list_files();
  if (!names) return;
  forget_all_but(*names);
  // A file that moves during a scan can be listed under both of its names, but not by the next.
  if (known_.size() < names->size()) {
    if (const auto again = list_files()) forget_all_but(*again);
  }
  std::unique_lock lock(mutex_);
  const std::map<std::string, FileStamp> doubted = doubted_;
  lock.unlock();
  // A change of a file's times counts as a write but has no close event, so an open file is skipped
  // only once.
  const std::set<std::string> unfinished = std::exchange(open_, {});
  for (const std::string& name : *names) {
    if (closing_ || unfinished.contains(name)) continue;
    const auto doubt = doubted.find(name);
    if (!known_.contains(hash_of_name(name)) || is_tar(name) ||
        (doubt != doubted.end() &&
         doubt->second != FileStamp::of(fs::path(spec_.directory) / name))) {
      report(name);
    }
  }
  publish(RescanEnded{});
}

void Watcher::report(const std::string& name) {
  const FileStamp stamp = FileStamp::of(fs::path(spec_.directory) / name);
  const bool is_new = stamp.exists() && known_.insert(hash_of_name(name)).second;
  if (!stamp.exists() || (!is_new && kind_of_file(name) != FileKind::kSource)) return;
  const std::lock_guard lock(mutex_);
  doubted_.erase(name);
  pending_.emplace_back(Sighting{
      name, stamp, is_new, name == rename_target_ ? std::optional(rename_source_) : std::nullopt});
}

void Watcher::publish(Event event) {
  const std::lock_guard lock(mutex_);
  pending_.push_back(std::move(event));
}

}  // namespace tabiya::leela
