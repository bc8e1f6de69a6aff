#pragma once

#include <filesystem>
#include <future>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/app/data/outputs.h"

namespace tabiya::app {

/// --games-per-pack and --prefix.
Flags pack_flags();

/// Puts games into numbered tars.
class Packs {
 public:
  /// Throws an Error if the guard refuses the first one.
  Packs(const Arguments& arguments, std::filesystem::path folder, OutputGuard guard);

  void add(const std::string& name, std::string_view bytes);
  /// Without it, the last tar is not written.
  void finish();
  Report summary() const;

 private:
  std::filesystem::path next_pack() const;
  void close_pack();

  int64_t size_;
  std::string prefix_;
  std::filesystem::path folder_;
  OutputGuard guard_;
  std::vector<std::string> packs_;
  std::unique_ptr<leela::TarWriter> tar_;
  std::future<void> syncing_;  ///< The tar before it.
  int64_t games_ = 0;
};

}  // namespace tabiya::app
