#include "tabiya/leela/run/uploader.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/util/http.h"
#include "tabiya/leela/util/nearest.h"

namespace tabiya::leela {
namespace {

constexpr double kMaxPauseSeconds = 3600;
constexpr const char* kPasswordFix = "set UPLOAD_PWD, in the environment or in .env";

/// Whether the server now has the net. Its protocol has no status of its own for a duplicate. It
/// answers in plain text, so a web page comes from something in between, such as a login portal.
bool is_delivered(const HttpReply& reply) {
  const std::string text = lowered(reply.text);
  const auto says = [&](const char* words) { return text.find(words) != std::string::npos; };
  if (reply.status == 400 || reply.status == 409) return says("already exists");
  const bool is_web_page = says("<html") || says("<!doctype html");
  return reply.status / 100 == 2 && !is_web_page;
}

bool is_transient(const HttpReply& reply) {
  return reply.status < 300 || reply.status == 408 || reply.status == 429 || reply.status >= 500;
}

/// Returns an empty string if there is nothing for the user to do.
std::string fix_for(const HttpReply& reply, const std::string& url) {
  constexpr std::string_view kHttps = "https://";
  if (!reply.location.empty()) {
    return fmt::format(
        "if you trust that address, put it in export.upload_url{}",
        reply.location.starts_with(kHttps) ? "" : "; plain HTTP sends the password in the clear");
  }
  if (reply.has_connected || !url.starts_with(kHttps)) return {};
  return fmt::format(
      "if the server has no HTTPS, set export.upload_url to \"http://{}\", which sends the "
      "password in the clear",
      url.substr(kHttps.size()));
}

}  // namespace

Uploader::Uploader(const Config& config, RunListener& listener)
    : config_(config), listener_(listener) {
  if (upload_password(config.source).empty()) {
    listener_.warning(Error("no net can be uploaded without a password", kPasswordFix).what());
  }
  for (const int64_t step : pending_uploads(config.training.checkpoint_path)) add(step);
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void Uploader::add(int64_t step) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(step);
  newest_ = step;
  changed_.notify_all();
}

bool Uploader::has_taken(int64_t step) const {
  const std::lock_guard lock(mutex_);
  return step <= newest_;
}

void Uploader::run(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stop, [&] { return !waiting_.empty(); }) && !stop.stop_requested()) {
    const int64_t step = waiting_.front();
    lock.unlock();
    const bool is_settled = send(step, stop);
    if (is_settled) drop(step);
    lock.lock();
    if (is_settled) {
      waiting_.pop_front();
    } else if (changed_.wait(lock, stop, [&] { return waiting_.size() > 1; }) &&
               !stop.stop_requested()) {
      // Only the newest net is kept on disk while the server is unreachable.
      for (; waiting_.size() > 1; waiting_.pop_front()) {
        listener_.notice(
            fmt::format("the net of step {} will not be uploaded, since there is a newer one",
                        waiting_.front()));
        drop(waiting_.front());
      }
    }
  }
}

std::optional<Uploader::Failure> Uploader::attempt(int64_t step, const std::stop_token& stop) {
  std::string password;
  try {
    password = upload_password(config_.source);
  } catch (const Error& error) {
    return Failure{.cause = error.what()};
  }
  if (password.empty()) return Failure{.cause = "UPLOAD_PWD is not set", .fix = kPasswordFix};

  const UploadSpec& spec = *config_.exports.upload;
  const HttpForm form = {.fields = {{"pwd", password},
                                    {"training_id", std::to_string(spec.training_run)},
                                    {"layers", std::to_string(config_.model.depth())},
                                    {"filters", std::to_string(config_.model.width())}},
                         .file = upload_file(config_.training.checkpoint_path, step)};
  if (std::error_code code; !std::filesystem::exists(form.file, code) && !code)
    return Failure{.cause = form.file.string() + " is gone", .is_transient = false};
  const HttpReply reply = post_form(spec.url, form, spec.timeout_seconds, stop);
  const std::string text = reply_for_log(
      reply.location.empty() ? reply.text : "a redirect to " + reply.location + " is not followed",
      password);
  if (is_delivered(reply)) {
    listener_.notice(fmt::format("uploaded the net of step {} to {}: {}", step, spec.url, text));
    return std::nullopt;
  }
  const std::string status = reply.status == 0 ? "" : fmt::format("status {}: ", reply.status);
  return Failure{.cause = fmt::format("{}: {}{}", spec.url, status, text),
                 .fix = fix_for(reply, spec.url),
                 .is_transient = is_transient(reply)};
}

bool Uploader::send(int64_t step, const std::stop_token& stop) {
  const UploadSpec& spec = *config_.exports.upload;
  for (int64_t retries = 0;; ++retries) {
    const std::optional<Failure> failure = attempt(step, stop);
    if (!failure) return true;
    if (stop.stop_requested()) return false;
    const bool is_extra = retries >= spec.retries;
    const bool tries_again = failure->is_transient && (!is_extra || spec.retries_until_superseded);
    const double pause = std::min(spec.retry_seconds * std::exp2(retries), kMaxPauseSeconds);
    const std::string next =
        tries_again ? fmt::format("trying again in {:g}s", pause) : "the next start tries again";
    listener_.warning(
        Error(fmt::format("the net of step {} is not uploaded: {}; {}", step, failure->cause, next),
              failure->fix)
            .what());
    if (!tries_again) return false;
    std::unique_lock lock(mutex_);
    const bool is_superseded = changed_.wait_for(lock, stop, std::chrono::duration<double>(pause),
                                                 [&] { return is_extra && waiting_.size() > 1; });
    if (is_superseded || stop.stop_requested()) return false;
  }
}

void Uploader::drop(int64_t step) const {
  std::error_code ignored;
  std::filesystem::remove(upload_file(config_.training.checkpoint_path, step), ignored);
}

}  // namespace tabiya::leela
