#include "tabiya/leela/run/metrics/metric_log.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <fstream>
#include <mutex>
#include <utility>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/util/folders.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEventPrefix = "events.out.tfevents.";
constexpr std::string_view kEventEnding = ".tabiya";
/// Beyond this, records that cannot be written are lost.
constexpr size_t kMaxUnwrittenBytes = 64 << 20;

double time_now() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

struct Cut {
  bool moved_some = false;
  bool kept_a_step = false;
};

Cut cut_file(const fs::path& file, int64_t last_step, const fs::path& aside,
             std::optional<int64_t> (*read_step)(std::istream&)) {
  std::ifstream in(file, std::ios::binary);
  if (!in) return {};
  Cut cut;
  std::streamoff kept = 0;
  for (std::optional<int64_t> step; (step = read_step(in)) && *step <= last_step;
       kept = in.tellg()) {
    cut.kept_a_step = cut.kept_a_step || *step > 0;
  }
  in.clear();
  cut.moved_some = in.seekg(kept).peek() != EOF;
  if (!cut.moved_some) return cut;
  FileWriter copy(aside / file.filename());
  std::array<char, 1 << 16> piece;
  while (in.read(piece.data(), piece.size()).gcount() > 0)
    copy.append({piece.data(), static_cast<size_t>(in.gcount())});
  copy.commit();
  std::error_code code;
  fs::resize_file(file, kept, code);
  require_success(code, file, "shorten");
  return cut;
}

/// An editor may save the last record without a newline.
bool lacks_line_end(const fs::path& file) {
  std::ifstream in(file, std::ios::binary);
  return in.seekg(-1, std::ios::end) && in.peek() != '\n';
}

/// A lock holds a descriptor, and a config may have more metrics than the usual limit of 1,024. So
/// each raises the limit by one, as far as the system allows.
std::unique_ptr<FolderLock> lock_of(const fs::path& folder) {
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur < files.rlim_max) {
    ++files.rlim_cur;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  return std::make_unique<FolderLock>(folder, FolderLock::Use::kMetric);
}

}  // namespace

MetricLog::MetricLog(fs::path folder)
    : folder_(std::move(folder)), lock_(lock_of(folder_)), lines_{folder_ / "metrics.jsonl"} {
  begin_event_file();
  // A self-play run opens its metrics in each round, and would otherwise leave thousands of files.
  static std::mutex mutex;
  static std::map<fs::path, fs::path> own_files;
  const std::lock_guard lock(mutex);
  const std::vector<fs::path> files = event_files();
  if (!files.empty() && files.back() == own_files[folder_]) events_ = {files.back()};
  own_files[folder_] = events_.file;
}

void MetricLog::begin_event_file() { events_ = {new_event_file(), event_file_header(time_now())}; }

void MetricLog::append(int64_t step, const Scalars& values, const Histograms& histograms) {
  const MetricRecord record = {step, time_now(), values, histograms};
  if (std::max(lines_.unwritten.size(), events_.unwritten.size()) < kMaxUnwrittenBytes) {
    lines_.unwritten += json_line_of(record);
    events_.unwritten += event_of(record);
  }
  is_behind_ = true;
  flush();
}

void MetricLog::flush() {
  if (!is_behind_) return;
  lines_.flush();
  events_.flush();
  is_behind_ = false;
}

bool MetricLog::cut_after(int64_t step, const fs::path& aside) {
  bool moved_some = cut_file(lines_.file, step, aside, read_step_of_json_line).moved_some;
  if (lacks_line_end(lines_.file)) lines_.unwritten += '\n';
  const std::vector<fs::path> files = event_files();
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    const Cut cut = cut_file(*file, step, aside, read_step_of_event);
    moved_some = moved_some || cut.moved_some;
    if (cut.kept_a_step) break;
    std::error_code ignored;
    if (cut.moved_some) fs::remove(*file, ignored);
  }
  // TensorBoard keeps its place in a file, so one that has been cut must not grow again.
  if (moved_some) begin_event_file();
  return moved_some;
}

/// TensorBoard treats a decreasing step as a restart, and hides all later steps.
void MetricLog::merge(const std::map<int64_t, Scalars>& records) {
  std::map<int64_t, MetricRecord> all;
  std::ifstream in(lines_.file);
  while (in.peek() != EOF) {
    if (const std::optional<MetricRecord> record = read_json_line(in)) all[record->step] = *record;
  }
  for (const auto& [step, values] : records) all[step] = {step, time_now(), values};
  std::string lines;
  std::string events = event_file_header(time_now());
  for (const auto& [step, record] : all) {
    lines += json_line_of(record);
    events += event_of(record);
  }
  const std::vector<fs::path> replaced = event_files();
  write_file(lines_.file, lines);
  write_file(new_event_file(), events);
  std::error_code ignored;
  for (const fs::path& file : replaced) fs::remove(file, ignored);
}

void MetricLog::Sink::flush() {
  std::error_code code;
  if (::access(file.c_str(), F_OK) != 0) fs::create_directories(file.parent_path(), code);
  const Descriptor out(::open(file.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  const off_t size = out.get() < 0 ? -1 : ::lseek(out.get(), 0, SEEK_END);
  for (std::string_view left = unwritten; !left.empty();) {
    const ssize_t written = size < 0 ? -1 : ::write(out.get(), left.data(), left.size());
    if (written < 0) {
      const std::error_code failure(errno, std::generic_category());
      if (size >= 0) fs::resize_file(file, size, code);
      require_success(failure, file, "write");
    }
    left.remove_prefix(written);
  }
  unwritten.clear();
}

std::vector<fs::path> MetricLog::event_files() const {
  std::vector<fs::path> files;
  for (const std::string& name : entry_names(folder_)) {
    if (name.starts_with(kEventPrefix) && name.ends_with(kEventEnding))
      files.push_back(folder_ / name);
  }
  return files;
}

/// TensorBoard reads files in the order of their names, and the clock may have been set back.
fs::path MetricLog::new_event_file() const {
  auto time = static_cast<int64_t>(time_now());
  if (const std::vector<fs::path> files = event_files(); !files.empty()) {
    const std::string newest = files.back().filename();
    time = std::max<int64_t>(time,
                             std::strtoll(newest.c_str() + kEventPrefix.size(), nullptr, 10) + 1);
  }
  return folder_ / fmt::format("{}{:010}{}", kEventPrefix, time, kEventEnding);
}

}  // namespace tabiya::leela
