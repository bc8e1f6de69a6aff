#include "tabiya/leela/checkpoint/migration.h"

#include <fmt/ranges.h>

#include <map>
#include <tuple>

#include "proto/migration.pb.h"
#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

using Identity = std::tuple<StateLeaf::Part, std::string, std::string>;

Identity identity_of(const StateLeaf& leaf) { return {leaf.part, leaf.role, leaf.parameter}; }

bool is_under(const std::string& name, const std::string& path) {
  return name == path || name.starts_with(path + '.');
}

/// The leaves of both sides that nothing has claimed yet.
class Claims {
 public:
  Claims(const std::vector<StateLeaf>& old, std::vector<StateLeaf>& fresh) {
    for (const StateLeaf& leaf : old) old_[leaf.name] = &leaf;
    for (StateLeaf& leaf : fresh) new_[leaf.name] = &leaf;
  }

  void apply(const MigrationRule& rule) {
    const std::vector<std::string> from = names_under(old_, rule.from, "from_path", rule);
    const std::vector<std::string> to = names_under(new_, rule.to, "to_path", rule);
    if (rule.from.empty() || rule.to.empty()) {
      for (const std::string& name : from) old_.erase(name);
      for (const std::string& name : to) new_.erase(name);
      return;
    }
    if (to.empty()) return;
    for (const std::string& name : from) {
      const std::string destination = rule.to + name.substr(rule.from.size());
      if (new_.contains(destination)) {
        copy(name, destination);
      } else {
        problems.push_back(fmt::format("{}: {} has no place at {}", rule.place, name, destination));
        old_.erase(name);
      }
    }
  }

  void copy_common() {
    std::map<Identity, std::string> names;
    for (const auto& [name, leaf] : new_) names[identity_of(*leaf)] = name;
    for (const auto& [name, leaf] : std::map(old_)) {
      if (const auto found = names.find(identity_of(*leaf)); found != names.end())
        copy(name, found->second);
    }
  }

  void report_leftovers() {
    for (const auto& [name, leaf] : old_)
      problems.push_back(fmt::format("- {}: {}", name, describe(leaf->value)));
    for (const auto& [name, leaf] : new_)
      problems.push_back(fmt::format("+ {}: {}", name, describe(leaf->value)));
  }

  std::vector<std::string> problems;

 private:
  std::vector<std::string> names_under(const auto& side, const std::string& path, const char* field,
                                       const MigrationRule& rule) {
    std::vector<std::string> names;
    if (path.empty()) return names;
    for (const auto& [name, leaf] : side) {
      if (is_under(name, path)) names.push_back(name);
    }
    if (names.empty()) {
      problems.push_back(
          fmt::format("{}: {} \"{}\" matches no leaf that is left", rule.place, field, path));
    }
    return names;
  }

  void copy(const std::string& from, const std::string& to) {
    const StateLeaf& old = *old_.extract(from).mapped();
    StateLeaf& fresh = *new_.extract(to).mapped();
    if (old.value.dtype() != fresh.value.dtype() ||
        (old.value.shape() != fresh.value.shape() && fresh.part != StateLeaf::Part::kPlaceInData)) {
      problems.push_back(fmt::format("{} is {}, but {} is {}", from, describe(old.value),
                                     from == to ? "the config's" : to, describe(fresh.value)));
    }
    fresh.value = old.value;
    fresh.is_stored = old.is_stored;
  }

  std::map<std::string, const StateLeaf*> old_;
  std::map<std::string, StateLeaf*> new_;
};

}  // namespace

Migration::Migration(const Config& config, const Checkpoint& old, uint64_t seed)
    : source_(config.source), fresh_(old), old_(leaves_of(old)) {
  fresh_.state = {.step_in_epoch = old.state.step_in_epoch,
                  .parameters = initial_parameters(config.model, seed),
                  .loss_scale = old.state.loss_scale,
                  .loss_scale_steps = old.state.loss_scale_steps};
  fresh_.source_state.clear();
  fresh_.config_text = config.text;
  fresh_.optimizer = config.training.optimizer.kind();
  fresh_.export_pending = false;
  // Earlier checkpoints belong to another model, so the gate needs this one to compare with.
  if (old.health == Health::kSuspect) fresh_.health = Health::kGood;
  new_ = leaves_of(fresh_);
}

Migration::Counts Migration::counts() const {
  std::map<Identity, int> sides;
  for (const auto* leaves : {&old_, &new_}) {
    for (const StateLeaf& leaf : *leaves) ++sides[identity_of(leaf)];
  }
  const int64_t common = std::ssize(old_) + std::ssize(new_) - std::ssize(sides);
  return {common, std::ssize(old_) - common, std::ssize(new_) - common};
}

Checkpoint Migration::apply(const std::vector<MigrationRule>& rules, bool adds_new) const {
  std::vector<StateLeaf> leaves = new_;
  Claims claims(old_, leaves);
  for (const MigrationRule& rule : rules) claims.apply(rule);
  claims.copy_common();
  if (!adds_new) claims.report_leftovers();
  if (!claims.problems.empty()) {
    throw Error(
        fmt::format("{}: the checkpoint cannot be fitted to it:\n    {}", source_,
                    fmt::join(claims.problems, "\n    ")),
        std::string(adds_new
                        ? ""
                        : "--add-new drops the leaves marked - and keeps fresh those marked +; ") +
            "to start a leaf of another shape afresh, give --rules-file one rule with its "
            "from_path and one with its to_path");
  }
  Checkpoint result = fresh_;
  fill_from(leaves, result);
  return result;
}

std::vector<MigrationRule> load_migration_rules(const std::filesystem::path& path) {
  constexpr int64_t kMaxBytes = 4 << 20;
  Diagnostics diagnostics(path);
  const Field at(diagnostics);
  schema::CheckpointMigrationConfig config;
  parse_file_text(decode_text(read_file(path, kMaxBytes)), config, diagnostics);
  diagnostics.throw_if_refused();
  check_values(config, at);
  std::vector<MigrationRule> rules;
  for (const schema::CheckpointMigrationRule& rule : config.rule()) {
    const Field field = (at / "rule")[std::ssize(rules)];
    if (rule.from_path() == rule.to_path()) {
      field.refuse(rule.to_path().empty() ? "has no path" : "has the same path twice",
                   "remove it; leaves with equal paths are copied without a rule");
    }
    rules.push_back({rule.from_path(), rule.to_path(), field.place()});
  }
  diagnostics.throw_if_refused();
  return rules;
}

}  // namespace tabiya::leela
