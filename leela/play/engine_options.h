#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tabiya/leela/infer/predictor.h"
#include "tabiya/leela/search/options.h"
#include "tabiya/leela/spec/human_level.h"

namespace tabiya::leela {

inline constexpr int64_t kMaxEngineThreads = 1024;
/// A node's offsets reach across 128 GiB.
inline constexpr int64_t kMaxHashMib = 128 << 10;

/// All that can be set on our engine. Each field but `device` and `human_level` is one of its
/// UCI options.
struct EngineOptions {
  std::string weights_file;
  Device device;
  Precision precision = Precision::kAuto;
  std::string syzygy_path;
  SearchOptions search;

  int64_t threads = 0;      ///< 0 chooses for the device.
  int64_t batch_size = 0;   ///< For each thread. 0 chooses for the device.
  int64_t hash_mib = 1024;  ///< Bounds the tree and the cache together.
  int64_t cache_entries = 2'000'000;

  int64_t nodes = 0;  ///< A limit for every search. 0 is none.
  int64_t move_overhead_ms = 200;
  float smart_pruning_factor = 1.33F;
  bool is_analysing = false;  ///< A search goes on to its limit even when the move is certain.
  int64_t seed = 0;           ///< With 0, each engine draws its own.

  /// Plays as human.h says, whatever the limits and the search options.
  bool is_human = false;
  HumanLevel human_level;  ///< Whoever loads the net copies its own to here.

  // These change only what is reported.
  int64_t lines = 1;
  bool shows_wdl = false;
  bool shows_move_stats = false;
  bool is_chess960 = false;
  bool may_ponder = false;
};

/// One option as the UCI protocol describes it.
struct UciOption {
  enum class Type : uint8_t { kCheck, kSpin, kCombo, kString };

  std::string name;
  Type type = Type::kString;
  int64_t min = 0;  ///< The range is that of a spin.
  int64_t max = 0;
  std::vector<std::string> choices;  ///< The values of a combo.
  std::function<std::string(const EngineOptions&)> get;
  /// Throws an Error for a bad value, and then changes nothing.
  std::function<void(EngineOptions&, std::string_view)> set;
};

const std::vector<UciOption>& uci_options();

/// Sets an option by its UCI name, in any case. Throws an Error for an unknown name or a bad value.
void set_option(EngineOptions& options, std::string_view name, std::string_view value);

/// An option as a user wrote it.
struct OptionSetting {
  std::string name;
  std::string value;

  /// Throws an Error unless the text is NAME=VALUE.
  static OptionSetting parse(std::string_view text);
};

/// Opens the tables of `syzygy_path` into `search.tablebases`. Messages go to `notice`, among them
/// that a folder has no tables. Throws an Error if a table is damaged.
void open_tablebases(EngineOptions& options, const std::function<void(const std::string&)>& notice);

/// The Hash in MiB that one search of this many nodes needs. Throws an Error if the machine has
/// less memory than that.
int64_t hash_mib_for(int64_t nodes);

}  // namespace tabiya::leela
