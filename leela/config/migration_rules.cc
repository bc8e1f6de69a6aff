#include "tabiya/leela/config/migration_rules.h"

#include "proto/migration.pb.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {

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
