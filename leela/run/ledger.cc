#include "tabiya/leela/run/ledger.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <ctime>
#include <fstream>
#include <random>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/engine/io/temporary.h"
#include "tabiya/leela/checkpoint/checkpoint.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/netfile/stored_net.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/util/checksum.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFormatPrefix = "tabiya outputs ";
constexpr int kLedgerFormat = 1;
constexpr std::string_view kIdPrefix = "run ";
constexpr std::string_view kInheritedPrefix = "inherited ";
constexpr std::string_view kFilePrefix = "file ";
constexpr std::string_view kHomePrefix = "home ";
constexpr std::string_view kCopyPrefix = "copy of ";
constexpr const char* kHasCheckpoint = "checkpointed";
constexpr const char* kMigrated = "migrated";

/// What a ledger's file holds.
struct Stored {
  std::string id;  ///< It is empty if there is no ledger.
  fs::path home;
  std::optional<int64_t> inherited_at;
  std::set<std::string> lines;
};

Stored read_ledger(const fs::path& file) {
  Stored stored;
  std::ifstream in(file);
  std::string line;
  if (!std::getline(in, line) || !line.starts_with(kFormatPrefix)) return stored;
  if (const int64_t format = std::strtoll(line.c_str() + kFormatPrefix.size(), nullptr, 10);
      format > kLedgerFormat) {
    throw Error(fmt::format("{}: has format {}, and this program reads up to {}", file.string(),
                            format, kLedgerFormat),
                "use the version of tabiya that wrote it, or a later one");
  }
  while (std::getline(in, line)) {
    if (line.starts_with(kIdPrefix)) {
      stored.id = line.substr(kIdPrefix.size());
    } else if (line.starts_with(kHomePrefix)) {
      stored.home = line.substr(kHomePrefix.size());
    } else if (line.starts_with(kInheritedPrefix)) {
      stored.inherited_at = std::strtoll(line.c_str() + kInheritedPrefix.size(), nullptr, 10);
    } else {
      stored.lines.insert(line);
    }
  }
  return stored;
}

/// The result is empty unless `folder` has the checkpoints of the run with that identity.
std::optional<RunLedger::Original> run_in(const fs::path& folder, const std::string& id) {
  Stored stored = read_ledger(folder / RunLedger::kFileName);
  if (stored.id != id) return std::nullopt;
  const std::vector<int64_t> steps = survey_folder(folder).steps;
  if (steps.empty()) return std::nullopt;
  return RunLedger::Original{folder, id, steps.back(), std::move(stored.lines)};
}

std::string line_for_folder(const fs::path& folder) {
  return "folder " + text_checksum(resolved_path(folder / ".").native());
}

std::string random_id() {
  std::random_device entropy;
  return fmt::format("{:016x}", std::uniform_int_distribution<uint64_t>()(entropy));
}

/// The folder is left out, so that a run and its nets can be moved.
std::string line_for(const fs::path& file) {
  return fmt::format("{}{} {}", kFilePrefix, text_checksum(file.filename().native()),
                     file_checksum(file));
}

bool holds_weights(const fs::path& file, const Net& net) {
  if (net.parameters.empty()) return false;
  if (is_safetensors(file))
    return file_checksum(file) == text_checksum(serialize_safetensors(net.parameters));
  const StoredNet found(file);
  const StoredNet expected(file.string(), encode_net(net));
  return found.layers() == expected.layers() &&
         std::ranges::all_of(found.layers(), [&](const std::string& layer) {
           return found.values(layer) == expected.values(layer);
         });
}

}  // namespace

RunLedger::RunLedger(const Config& config)
    : config_(config),
      file_(fs::path(config.training.checkpoint_path) / kFileName),
      home_(shown_path(resolved_path(config.training.checkpoint_path))) {
  const bool has_checkpoints = !survey_folder(config.training.checkpoint_path).steps.empty();
  Stored stored = read_ledger(file_);
  is_stored_ = !stored.id.empty() && (has_checkpoints || !stored.lines.contains(kHasCheckpoint));
  if (is_stored_) {
    id_ = std::move(stored.id);
    inherited_at_ = stored.inherited_at;
    lines_ = std::move(stored.lines);
    is_migrated_ = lines_.contains(kMigrated);
    if (stored.home != home_) follow_move(stored.home);
    find_originals();
    return;
  }
  std::error_code missing;
  replaces_file_ = fs::exists(file_, missing);
  id_ = random_id();
  if (!has_checkpoints) return;
  inherited_at_ = std::time(nullptr);
  lines_.insert(kHasCheckpoint);
}

/// If the run is still in its former folder too, this is a copy, which needs its own identity.
void RunLedger::follow_move(const fs::path& former_home) {
  std::error_code missing;
  if (!former_home.empty() && !fs::equivalent(former_home, file_.parent_path(), missing) &&
      run_in(former_home, id_)) {
    const std::string line = fmt::format("{}{} {}", kCopyPrefix, id_, former_home.string());
    lines_.insert(line);
    // Every process that reads the copy must arrive at the same identity.
    id_ = text_checksum(id_ + home_.string());
    unwritten_ += fmt::format("{}\n{}{}\n", line, kIdPrefix, id_);
  }
  unwritten_ += fmt::format("{}{}\n", kHomePrefix, home_.string());
}

void RunLedger::find_originals() {
  for (const std::string& line : lines_) {
    const size_t space = line.find(' ', kCopyPrefix.size());
    if (!line.starts_with(kCopyPrefix) || space == std::string::npos) continue;
    const std::string id = line.substr(kCopyPrefix.size(), space - kCopyPrefix.size());
    if (std::optional<Original> original = run_in(line.substr(space + 1), id))
      originals_.push_back(*std::move(original));
  }
  std::ranges::sort(originals_, std::greater(), &Original::step);
}

bool RunLedger::has_or_had(const std::string& id) const {
  const std::string prefix = fmt::format("{}{} ", kCopyPrefix, id);
  const std::scoped_lock lock(mutex_);
  const auto line = lines_.lower_bound(prefix);
  return id == id_ || (line != lines_.end() && line->starts_with(prefix));
}

const RunLedger::Original* RunLedger::original_of_net(const fs::path& file) const {
  for (const Original& original : originals_) {
    if (original.lines.contains(line_for_folder(file.parent_path())) &&
        original.lines.contains(line_for(file))) {
      return &original;
    }
  }
  return nullptr;
}

const RunLedger::Original* RunLedger::original_of_metrics(const fs::path& folder,
                                                          const std::string& owner_id) const {
  for (const Original& original : originals_) {
    if (original.id == owner_id && original.lines.contains(line_for_folder(folder)))
      return &original;
  }
  return nullptr;
}

bool RunLedger::has_written(const fs::path& file) const {
  if (std::error_code missing; !fs::is_regular_file(file, missing)) return false;
  const std::string wanted = line_for(file);
  {
    const std::scoped_lock lock(mutex_);
    if (lines_.contains(wanted)) return true;
    // Another process of the same run, such as `export`, may have added it since.
    std::ifstream in(file_);
    for (std::string line; !replaces_file_ && std::getline(in, line);) {
      if (line == wanted) return true;
    }
  }
  // A run in a folder that is only readable cannot list what `export` writes.
  const bool is_incomplete = is_inherited() || ::access(file_.c_str(), W_OK) != 0;
  return is_incomplete && compare_with_checkpoints(file) == Match::kSame;
}

bool RunLedger::may_have_written(const fs::path& file) const {
  struct stat status = {};
  if (!is_inherited() || ::stat(file.c_str(), &status) != 0) return false;
  if (is_stored_ && status.st_mtime > *inherited_at_) return false;
  const fs::path folder = config_.training.checkpoint_path;
  const std::vector<int64_t> steps = survey_folder(folder).steps;
  try {
    // A run that has gone back or was migrated has written nets of later steps and other models.
    if (std::error_code missing; is_migrated_ || fs::exists(folder / "trash/1", missing)) {
      if (!is_safetensors(file)) load_net(file);
      return true;
    }
    const int64_t step = load_weights(file, config_.model).net.step;
    return !steps.empty() && step <= steps.back() &&
           compare_with_checkpoints(file) != Match::kDifferent;
  } catch (const Error&) {
    return false;
  }
}

RunLedger::Match RunLedger::compare_with_checkpoints(const fs::path& file) const {
  const fs::path folder = config_.training.checkpoint_path;
  std::vector<int64_t> steps = survey_folder(folder).steps;
  if (steps.empty()) return Match::kUnknown;
  try {
    if (is_safetensors(file)) {
      // Such a file has no step, so it is compared with the newest few.
      constexpr ptrdiff_t kMaxCompared = 5;
      steps.erase(steps.begin(), steps.end() - std::min(std::ssize(steps), kMaxCompared));
    } else {
      steps = {load_net(file).net.step};
    }
    for (const int64_t step : steps) {
      const Checkpoint saved = load_checkpoint(folder, step, CheckpointParts::kAll);
      if (!model_changes(config_, saved).empty()) return Match::kUnknown;
      if (holds_weights(file, {config_.model, saved.state.parameters, step}) ||
          holds_weights(file, {config_.model, saved.state.average, step})) {
        return Match::kSame;
      }
    }
  } catch (const Error&) {
    return Match::kUnknown;
  }
  return is_safetensors(file) ? Match::kUnknown : Match::kDifferent;
}

void RunLedger::note_checkpoint() { add_line(kHasCheckpoint); }

void RunLedger::record(const fs::path& file) {
  note_folder(fs::path(without_temporaries(file.native())).parent_path());
  add_line(line_for(file));
}

void RunLedger::note_folder(const fs::path& folder) { add_line(line_for_folder(folder)); }

void RunLedger::copy_to(const fs::path& folder) const {
  const std::scoped_lock lock(mutex_);
  write_file(folder / kFileName, fmt::format("{}{}\n", text(), kMigrated));
}

void RunLedger::forget_files() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(lines_, [](const std::string& line) { return line.starts_with(kFilePrefix); });
  lines_.insert(kHasCheckpoint);
  if (inherited_at_) inherited_at_ = 0;
  replaces_file_ = true;
  flush();
}

void RunLedger::add_line(const std::string& line) {
  const std::scoped_lock lock(mutex_);
  if (lines_.insert(line).second) unwritten_ += line + '\n';
  flush();
}

std::string RunLedger::text() const {
  std::string text = fmt::format("{}{}\n{}{}\n{}{}\n", kFormatPrefix, kLedgerFormat, kIdPrefix, id_,
                                 kHomePrefix, home_.string());
  if (inherited_at_) text += fmt::format("{}{}\n", kInheritedPrefix, *inherited_at_);
  for (const std::string& line : lines_) text += line + '\n';
  return text;
}

void RunLedger::flush() {
  if (std::error_code missing; !replaces_file_ && fs::exists(file_, missing)) {
    if (unwritten_.empty()) return;
    const Descriptor out(::open(file_.c_str(), O_RDWR | O_APPEND | O_CLOEXEC));
    // A full disk or a power cut may have left half a line.
    char last = '\n';
    const off_t size = ::lseek(out.get(), 0, SEEK_END);
    const bool is_torn = size > 0 && ::pread(out.get(), &last, 1, size - 1) == 1 && last != '\n';
    const std::string text = (is_torn ? "\n" : "") + unwritten_;
    if (::write(out.get(), text.data(), text.size()) == std::ssize(text) && ::fsync(out.get()) == 0)
      unwritten_.clear();
    return;
  }
  try {
    Temporary temporary(file_, Temporary::Kind::kFile);
    temporary.append(text());
    temporary.commit(replaces_file_ ? IfExists::kReplace : IfExists::kFail);
  } catch (const Error&) {
    return;  // A full disk for the checkpoints must not hold back a net that goes to another.
  }
  unwritten_.clear();
  is_stored_ = true;
  replaces_file_ = false;
}

std::vector<std::string> files_read_while_training(const Config& config) {
  std::vector<std::string> files = {config.source};
  if (config.training.teacher) files.push_back(config.training.teacher->net);
  for (const MetricSpec& metric : config.metrics.metrics) {
    if (metric.source == MetricSpec::Source::kBatchFile ||
        metric.source == MetricSpec::Source::kMatch ||
        metric.source == MetricSpec::Source::kPuzzles) {
      files.push_back(metric.input);
    }
  }
  return files;
}

}  // namespace tabiya::leela
