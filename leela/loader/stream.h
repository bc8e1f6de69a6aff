#pragma once

#include <functional>
#include <memory>
#include <string>

#include "tabiya/leela/loader/window.h"

namespace tabiya::leela {

/// Runs one chain. Each stage pulls from the one before on the caller's thread, so the state is
/// always that of the last batch.
class Stream final : public BatchSource {
 public:
  Stream(Catalog& catalog, Chain chain, const LoaderOptions& options);
  ~Stream() override;

  Batch next() override;
  std::string state() const override;
  bool restore(const std::string& bytes) override;

  void each_position_once(const std::function<bool(const Batch&)>& visit);
  LoaderCounts counts() const;

 private:
  struct Stages;

  /// Gives restored positions their records, and drops those whose games are gone.
  void read_held_games();

  Catalog& catalog_;
  const Chain chain_;
  const LoaderOptions& options_;
  Window window_;
  std::unique_ptr<Stages> stages_;
  bool lacks_records_ = false;
  int64_t lost_games_ = 0;  ///< That the restored state held, from sources that are gone.
};

}  // namespace tabiya::leela
