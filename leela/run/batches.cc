#include "tabiya/leela/run/batches.h"

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/train/batch_file.h"

namespace tabiya::leela {

Batches::Batches(const std::optional<std::string>& file, const LoaderSpec& spec,
                 LoaderOptions options, RunListener& listener, const RankShare& share,
                 distributed::Group* group) {
  if (file) {
    file_ = load_batch_file(*file, spec.input_format);
    size_ = share.part_of(file_.front().size()).second;
    cycle_ = share.parts_of(cycle_batches(file_));
    return;
  }
  if (spec.stages.empty()) {
    throw Error("the config has no data_loader, so there are no games to read",
                "add one, as in configs/tiny.textproto, or give --batches FILE");
  }
  size_ = share.part_of(spec.batch_size()).second;
  options.threads = thread_count();
  options.watch = true;
  options.index_cache = tar_index_cache();
  options.notice = std::bind_front(&RunListener::notice, &listener);
  options.warning = std::bind_front(&RunListener::warning, &listener);
  // Other ranks' notices are not shown, but this one holds up the whole job.
  options.waiting = share.rank > 0 ? options.warning : options.notice;
  if (group != nullptr) options.stop = &group->overdue_stop();
  options.sampled = [group, tell = options.sampled](const MetricsHistory& metrics) {
    if (group != nullptr) group->touch();  // Waiting for games is no stall.
    if (tell) tell(metrics);
  };
  loader_ = std::make_unique<Loader>(share.loader_of(spec), options);
}

GameTally Batches::each_position_once(const std::string& alias,
                                      const std::function<bool(const Batch&)>& visit) const {
  if (loader_) return loader_->each_position_once(alias, visit);
  for (const Batch& batch : file_) {
    if (!visit(batch)) break;
  }
  return {};
}

const ProviderSpec& provider_of(const LoaderSpec& spec, const std::string& alias) {
  return std::get<ProviderSpec>(spec.stage_before<ProviderSpec>(alias)->kind);
}

}  // namespace tabiya::leela
