#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "tabiya/leela/checkpoint/leaves.h"

namespace tabiya::leela {

/// At least one path is not empty.
struct MigrationRule {
  std::string from;
  std::string to;
  std::string place;  ///< The rule's location in its file, for messages.
};

/// Throws one Error that lists every problem with its line.
std::vector<MigrationRule> load_migration_rules(const std::filesystem::path& path);

/// Fills a config's fresh state from an old checkpoint.
class Migration {
 public:
  /// The numbers of leaves before any rule is applied.
  struct Counts {
    int64_t common = 0;
    int64_t gone = 0;
    int64_t added = 0;
  };

  /// The seed is that of the fresh weights.
  Migration(const Config& config, const Checkpoint& old, uint64_t seed);

  const std::vector<StateLeaf>& old_leaves() const { return old_; }
  const std::vector<StateLeaf>& new_leaves() const { return new_; }
  Counts counts() const;

  /// After the rules, leaves that are the same thing on both sides are copied, even if clipping or
  /// freezing has changed their names. With `adds_new`, the rest are dropped or stay fresh. Throws
  /// one Error that lists every rule that fails, change of shape, and leaf that is left over.
  Checkpoint apply(const std::vector<MigrationRule>& rules, bool adds_new) const;

 private:
  std::string source_;
  Checkpoint fresh_;
  std::vector<StateLeaf> old_;
  std::vector<StateLeaf> new_;
};

}  // namespace tabiya::leela
