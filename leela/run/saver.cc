#include "tabiya/leela/run/saver.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/engine/io/descriptor.h"
#include "tabiya/engine/ops/transfer.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/run/run_outputs.h"

namespace tabiya::leela {

Saver::Saver(const Config& config, CheckpointWriter& writer, RunOutputs& outputs, bool uploads,
             RunListener& listener)
    : config_(config), writer_(writer), outputs_(outputs), listener_(listener) {
  if (uploads && config.exports.upload) uploader_.emplace(config, mail_);
}

void Saver::start(Task task) {
  // A GPU has no room to keep a snapshot beside the next step's state.
  task.checkpoint.state = to_device(std::move(task.checkpoint.state), Device{});
  job_ = std::async(std::launch::async, &Saver::work, this, std::move(task));
}

bool Saver::is_working() const {
  return job_.valid() && job_.wait_for(std::chrono::seconds(0)) != std::future_status::ready;
}

std::optional<Saver::Outcome> Saver::finish() {
  std::optional<Outcome> outcome;
  if (job_.valid()) outcome = job_.get();
  report();
  return outcome;
}

Saver::Outcome Saver::work(Task task) {
  const SingleThreaded leaves_the_pool_to_training;
  Outcome outcome;
  const auto fails = [&](const auto& action) {
    try {
      action();
      return false;
    } catch (const Error& error) {
      outcome.failures += (outcome.failures.empty() ? "" : "\n") + std::string(error.what());
      return true;
    }
  };
  Checkpoint& checkpoint = task.checkpoint;
  const bool is_new_export = checkpoint.export_pending;
  if (export_ && export_->net.step == checkpoint.state.step) checkpoint.export_pending = true;
  outcome.checkpoint_failed = task.is_new && fails([&] { write_checkpoint(task); });
  if (is_new_export) begin_export(std::move(checkpoint), task.figures);
  if (is_new_export && task.is_inherited) export_->spare_newer_nets(config_, mail_);
  checkpoint = {};
  outcome.export_failed = export_ && fails([&] { write_export(); });
  return outcome;
}

void Saver::write_checkpoint(const Task& task) {
  for (const std::filesystem::path& file : task.metric_files) ::fsync(ReadDescriptor(file).get());
  if (writer_.renew_lock()) {
    mail_.warning(config_.training.checkpoint_path +
                  ": the folder was removed or replaced; the run locked it again and goes on");
  }
  mail_.checkpoint(task.checkpoint.state.step, writer_.save(task.checkpoint));
  outputs_.note_checkpoint();
  try {
    writer_.prune(config_.training.keeping);
  } catch (const Error& error) {
    mail_.warning(std::string("an old checkpoint stays: ") + error.what());
  }
}

void Saver::begin_export(Checkpoint checkpoint, const std::optional<NetFigures>& figures) {
  const TrainingState state = std::move(checkpoint.state);
  if (export_ && export_->net.step != state.step) {
    try {
      write_export();
    } catch (const Error&) {
      mail_.warning(fmt::format("the export of step {} is given up, since there is a newer net",
                                export_->net.step));
    }
  }
  const bool averaged = config_.exports.use_swa && state.average_count > 0;
  if (config_.exports.use_swa && !averaged) {
    mail_.notice("no weights have been averaged yet, so the plain ones are exported");
  }
  const bool uploads = uploader_ && checkpoint.ends_epoch && !uploader_->has_taken(state.step);
  export_ = {{.model = config_.model,
              .parameters = averaged ? state.average : state.parameters,
              .step = state.step,
              .figures = figures},
             config_.exports.destinations,
             uploads ? upload_file(config_.training.checkpoint_path, state.step) : ""};
  const auto warn_of = [&](const std::vector<std::string>& patterns, const NamedTensors& weights) {
    const auto net = std::ranges::find_if(
        patterns, [](const std::string& pattern) { return !is_safetensors(pattern); });
    if (net == patterns.end()) return;
    const auto warning =
        fp16_warning(expand_destination(*net, state.step), {config_.model, weights});
    if (warning) mail_.warning(*warning);
  };
  warn_of(export_->destinations, export_->net.parameters);
  if (config_.exports.swa_destinations.empty()) return;
  export_->average = state.average.empty() ? state.parameters : state.average;
  export_->average_destinations = config_.exports.swa_destinations;
  warn_of(export_->average_destinations, export_->average);
}

void Saver::write_export() {
  const int64_t step = export_->net.step;
  const bool uploads = !export_->copy.empty();
  try {
    export_->write(outputs_, mail_);
    writer_.mark_exported(step);
  } catch (const Error&) {
    if (uploads && export_->copy.empty()) uploader_->add(step);
    throw;
  }
  if (uploads) uploader_->add(step);
  export_.reset();
}

}  // namespace tabiya::leela
