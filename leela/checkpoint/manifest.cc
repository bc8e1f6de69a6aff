#include "tabiya/leela/checkpoint/manifest.h"

#include <fmt/core.h>
#define XXH_INLINE_ALL         // Inlining lets the hash state live on the stack.
#define XXH_NO_INLINE_HINTS 1  // Forced inlining fails under -Og.
#include <xxhash.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int64_t kFormat = 2;
/// Nearly all of a manifest is its config. It has about 100 values.
constexpr int64_t kMaxManifestBytes = 16 << 20;
constexpr int kMaxManifestValues = 10'000;
constexpr std::array kHealthNames = {"good", "suspect", "lagging", "diverged"};

/// A part has two names, so that a new version can be written while the manifest lists the old.
std::array<std::string, 2> names_of(const std::string& part) {
  const std::string ending = part == "source" || part == "games" ? ".bin" : ".safetensors";
  return {part + ending, part + ".alt" + ending};
}

std::string checksum_of(std::span<const std::string_view> pieces) {
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  for (const std::string_view piece : pieces)
    XXH3_64bits_update(&state, piece.data(), piece.size());
  return fmt::format("{:016x}", XXH3_64bits_digest(&state));
}

std::string checksum_of(std::string_view bytes) { return checksum_of(std::span(&bytes, 1)); }

std::string text_of(const Json& json) {
  constexpr bool kAsciiOnly = true;
  return json.dump(2, ' ', kAsciiOnly, Json::error_handler_t::replace) + '\n';
}

/// Absence is damage; any other failure may pass, and says nothing about the bytes.
int64_t size_of_file(const fs::path& file) {
  std::error_code code;
  const auto size = static_cast<int64_t>(fs::file_size(file, code));
  if (code == std::errc::no_such_file_or_directory) {
    throw DamagedCheckpoint(file.filename().string() + " is missing");
  }
  if (code) {
    throw Error(fmt::format("{}: cannot read: {}", file.string(), code.message()),
                "check the disk and the permissions");
  }
  return size;
}

Json parse_checked(const fs::path& file) {
  if (size_of_file(file) > kMaxManifestBytes) throw DamagedCheckpoint("its manifest is too large");
  int values = 0;
  const auto check_limits = [&](int depth, Json::parse_event_t, const Json&) {
    // Printing recurses, so the depth needs a limit too.
    if (++values > kMaxManifestValues || depth >= 16)
      throw DamagedCheckpoint("its manifest has too many values");
    return true;
  };
  Json json = Json::parse(read_file(file, kMaxManifestBytes), check_limits);

  // The version comes first: a later format may be checked in another way.
  if (const auto format = json.at("format").get<int64_t>(); format > kFormat) {
    throw Error(fmt::format("{}: the checkpoint has format {}, and this program reads up to {}",
                            file.string(), format, kFormat),
                "use the version of tabiya that wrote it, or a later one");
  }
  const auto checksum = json.at("checksum").get<std::string>();
  json.erase("checksum");
  if (checksum != checksum_of(text_of(json))) {
    throw DamagedCheckpoint("its manifest has the wrong checksum");
  }
  return json;
}

/// Calls `visit(key, field)` for each field that every manifest has.
void visit_header(auto& header, const auto& visit) {
  visit("step", header.state.step);
  visit("step_in_epoch", header.state.step_in_epoch);
  visit("average_count", header.state.average_count);
  visit("skipped_steps", header.skipped_steps);
  visit("ends_epoch", header.ends_epoch);
  visit("export_pending", header.export_pending);
  visit("optimizer", header.optimizer);
  visit("seed", header.seed);
  visit("config", header.config_text);
}

/// Visits the fields that a manifest omits when they are 0.
void visit_extras(auto& header, const auto& visit) {
  visit("optimizer_lag", header.state.optimizer_lag);
  visit("schedule_lag", header.state.schedule_lag);
  visit("extra_games_wanted", header.extra_games_wanted);
}

/// Format 1 listed Lookahead's slow weights as SGD's second moment. The file keeps its name.
void migrate_from_format_1(Manifest& manifest) {
  if (manifest.header.optimizer != "sgd" && manifest.header.optimizer != "keras_sgd") return;
  if (auto entry = manifest.files.extract("second_moment")) {
    entry.key() = kLookaheadSlot;
    manifest.files.insert(std::move(entry));
  }
}

}  // namespace

Manifest Manifest::read(const fs::path& folder) {
  Manifest manifest;
  try {
    const Json json = parse_checked(folder / kManifestName);
    visit_header(manifest.header,
                 [&](const char* key, auto& field) { json.at(key).get_to(field); });
    visit_extras(manifest.header,
                 [&](const char* key, int64_t& field) { field = json.value(key, int64_t{0}); });
    if (json.contains("loss_scale")) {
      json.at("loss_scale").get_to(manifest.header.state.loss_scale);
      json.at("loss_scale_steps").get_to(manifest.header.state.loss_scale_steps);
    }
    const auto health = std::ranges::find(kHealthNames, json.value("health", kHealthNames[0]));
    if (health == kHealthNames.end()) throw DamagedCheckpoint("its health is of an unknown kind");
    manifest.header.health = static_cast<Health>(health - kHealthNames.begin());
    for (const auto& [part, entry] : json.at("files").items()) {
      File& file = manifest.files[part];
      entry.at("name").get_to(file.name);
      entry.at("size").get_to(file.size);
      entry.at("checksum").get_to(file.checksum);
      if (!is_checkpoint_file(file.name)) throw DamagedCheckpoint("it lists an unknown file");
    }
    if (json.at("format") == 1) migrate_from_format_1(manifest);
    const auto has = [&](const char* part) { return manifest.files.contains(part); };
    manifest.header.trained_without_ledger =
        !has("games") && (has("source") || has("first_moment"));
  } catch (const Json::exception&) {
    throw DamagedCheckpoint("its manifest is cut short or garbled");
  }
  return manifest;
}

void Manifest::write(const fs::path& folder) const {
  Json json = {{"format", kFormat}, {"files", Json::object()}};
  visit_header(header, [&](const char* key, const auto& field) { json[key] = field; });
  visit_extras(header, [&](const char* key, int64_t field) {
    if (field != 0) json[key] = field;
  });
  if (header.state.loss_scale != 0) {
    json["loss_scale"] = header.state.loss_scale;
    json["loss_scale_steps"] = header.state.loss_scale_steps;
  }
  if (header.health != Health::kGood)
    json["health"] = kHealthNames.at(static_cast<size_t>(header.health));
  for (const auto& [part, file] : files) {
    json["files"][part] = {{"name", file.name}, {"size", file.size}, {"checksum", file.checksum}};
  }
  std::string checksum = checksum_of(text_of(json));
  json["checksum"] = std::move(checksum);
  write_file(folder / kManifestName, text_of(json));
}

std::string Manifest::read_part(const fs::path& folder, const std::string& part) const {
  const auto listed = files.find(part);
  if (listed == files.end()) return {};
  const File& file = listed->second;
  if (const int64_t size = size_of_file(folder / file.name); size != file.size) {
    throw DamagedCheckpoint(fmt::format("{} has {} bytes, not {}", file.name, size, file.size));
  }
  std::string bytes = read_file(folder / file.name, file.size);
  if (checksum_of(bytes) != file.checksum) {
    throw DamagedCheckpoint(file.name + " has the wrong checksum");
  }
  return bytes;
}

void Manifest::write_part(const fs::path& folder, const std::string& part,
                          std::span<const std::string_view> pieces, const Manifest& previous) {
  const auto [usual, other] = names_of(part);
  File file = {.name = usual, .checksum = checksum_of(pieces)};
  for (const std::string_view piece : pieces) file.size += std::ssize(piece);
  const auto old = previous.files.find(part);
  // After a migration, another part may have the usual name.
  const auto has_the_name = [&](const auto& listed) { return listed.second.name == file.name; };
  if (old != previous.files.end() && old->second.checksum == file.checksum) {
    file.name = old->second.name;
  } else if (std::ranges::any_of(previous.files, has_the_name)) {
    file.name = other;
  }
  write_file(folder / file.name, pieces);
  files[part] = std::move(file);
}

bool is_checkpoint_file(std::string_view name) {
  const std::string part(name.substr(0, name.find('.')));
  if (!is_state_part(part) && part != "source" && part != "games") return name == kManifestName;
  const auto [usual, other] = names_of(part);
  return name == usual || name == other;
}

bool is_state_part(std::string_view name) {
  return name == TrainingState::kParameters || name == TrainingState::kAverage ||
         name == kLookaheadSlot || is_slot_name(name);
}

}  // namespace tabiya::leela
