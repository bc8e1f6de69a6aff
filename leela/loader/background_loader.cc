#include "tabiya/leela/loader/background_loader.h"

#include <fmt/ranges.h>

#include <utility>

namespace tabiya::leela {
namespace {

constexpr size_t kReadyBatches = 4;
/// An idle loader takes up new files, and samples its metrics, this often.
constexpr std::chrono::milliseconds kIdlePeriod(100);

}  // namespace

BackgroundLoader::BackgroundLoader(LoaderSpec spec, LoaderOptions options)
    : waits_for_games_(options.wait_for_games) {
  for (const auto& [alias, port] : spec.outputs) outputs_[alias].is_wanted = alias.empty();
  std::promise<void> scanned;
  scanned_ = scanned.get_future();
  thread_ = std::thread(&BackgroundLoader::run, this, std::move(spec),
                        connected(std::move(options)), std::move(scanned));
}

LoaderOptions BackgroundLoader::connected(LoaderOptions options) {
  const auto keep = [this](bool is_warning) {
    return [this, is_warning](const std::string& text) {
      const std::scoped_lock lock(mutex_);
      messages_.push_back({is_warning, text});
    };
  };
  options.stop = &is_stopped_;
  options.notice = keep(false);
  // Python shows only warnings, and a loader that is held up must not do so in silence.
  options.warning = options.waiting = keep(true);
  options.sampled = [this](const MetricsHistory& metrics) {
    const std::scoped_lock lock(mutex_);
    metrics_ = metrics;
  };
  return options;
}

void BackgroundLoader::start() {
  const std::scoped_lock lock(mutex_);
  if (is_started_ || is_stopped_)
    throw Error("a loader can be started only once", "make a new one");
  is_started_ = is_called_ = true;
  has_work_.notify_one();
}

void BackgroundLoader::stop() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopped_ = is_called_ = true;
  }
  has_work_.notify_one();
  std::call_once(joined_, [this] { thread_.join(); });
}

BackgroundLoader::Taken BackgroundLoader::take(const std::string& alias,
                                               std::chrono::milliseconds patience) {
  std::unique_lock lock(mutex_);
  const auto found = outputs_.find(alias);
  if (found == outputs_.end()) {
    std::vector<std::string> known;
    known.reserve(outputs_.size());
    for (const auto& [name, output] : outputs_) known.push_back('"' + name + '"');
    throw Error(fmt::format("no output has the alias \"{}\"", alias),
                known.empty() ? "add an output to the config"
                              : fmt::format("use one of {}", fmt::join(known, ", ")));
  }
  if (!is_started_ && !end_) throw Error("the loader has not been started", "call start() first");
  Output& output = found->second;
  if (!std::exchange(output.is_wanted, true)) {
    is_called_ = true;
    has_work_.notify_one();
  }
  has_batch_.wait_for(lock, patience, [&] { return !output.ready.empty() || end_; });
  if (output.ready.empty()) {
    if (end_) std::rethrow_exception(end_);
    if (waits_for_games_ || !output.shortage) return {};
    if (!output.has_run_out) throw Error(*output.shortage);
    return {.has_run_out = true};
  }
  Taken taken = {std::move(output.ready.front())};
  output.ready.pop_front();
  is_called_ = true;
  has_work_.notify_one();
  return taken;
}

std::future<std::vector<AnchorReply>> BackgroundLoader::control(AnchorRequest request) {
  const std::scoped_lock lock(mutex_);
  if (end_) std::rethrow_exception(end_);
  is_called_ = true;
  has_work_.notify_one();
  return requests_.emplace_back(Request{std::move(request)}).reply.get_future();
}

MetricsHistory BackgroundLoader::metrics() const {
  const std::scoped_lock lock(mutex_);
  return metrics_;
}

std::vector<BackgroundLoader::Message> BackgroundLoader::take_messages() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(messages_, {});
}

void BackgroundLoader::run(const LoaderSpec& spec, const LoaderOptions& options,
                           std::promise<void> scanned) {
  std::optional<Loader> loader;
  std::exception_ptr end = std::make_exception_ptr(Error("the loader has been stopped"));
  try {
    loader.emplace(spec, options);
    scanned.set_value();
    serve(*loader);
  } catch (...) {
    if (!is_stopped_) end = std::current_exception();
    if (!loader) scanned.set_exception(end);
  }
  const std::scoped_lock lock(mutex_);
  end_ = end;
  for (Request& request : requests_) request.reply.set_exception(end);
  has_batch_.notify_all();
}

void BackgroundLoader::serve(Loader& loader) {
  for (bool is_running = false; !is_stopped_;) {
    std::unique_lock lock(mutex_);
    is_called_ = false;
    const bool starts = is_started_ && !is_running;
    lock.unlock();
    if (starts) loader.start();
    is_running |= starts;
    answer_requests(loader);
    bool is_busy = false;
    for (auto& [alias, output] : outputs_) is_busy |= is_running && top_up(loader, alias, output);
    if (is_busy) continue;

    lock.lock();
    if (has_work_.wait_for(lock, kIdlePeriod, [&] { return is_called_; })) continue;
    lock.unlock();
    loader.metrics();
  }
}

void BackgroundLoader::answer_requests(Loader& loader) {
  for (std::unique_lock lock(mutex_); !requests_.empty(); requests_.pop_front()) {
    Request& request = requests_.front();
    lock.unlock();
    request.reply.set_value(loader.control(request.asked));
    lock.lock();
  }
}

bool BackgroundLoader::top_up(Loader& loader, const std::string& alias, Output& output) {
  std::unique_lock lock(mutex_);
  if (!output.is_wanted || output.ready.size() >= kReadyBatches) return false;
  lock.unlock();
  std::optional<Batch> batch = loader.try_next(alias);
  std::optional<Error> shortage = batch ? std::nullopt : loader.shortage(alias);
  const LoaderCounts counts = shortage ? loader.counts(alias) : LoaderCounts();
  lock.lock();
  output.shortage = std::move(shortage);
  output.has_run_out = counts.games > counts.bad_games;
  if (!batch) return false;
  output.ready.push_back(*std::move(batch));
  has_batch_.notify_all();
  return true;
}

}  // namespace tabiya::leela
