#include "tabiya/leela/config/edit.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <filesystem>
#include <map>
#include <stdexcept>
#include <vector>

#include "proto/config.pb.h"
#include "tabiya/leela/config/sections.h"
#include "tabiya/leela/config/text_format.h"

namespace tabiya::leela {
namespace {

using google::protobuf::Message;
using google::protobuf::TextFormat;

/// A message, and where its fields are written.
struct Block {
  const Message& message;
  const TextFormat::ParseInfoTree& places;

  const auto* field(const char* name) const {
    return message.GetDescriptor()->FindFieldByName(name);
  }
  /// Returns where a field is written. The line numbers are negative if it is absent.
  TextFormat::ParseLocationRange range(const char* name, int index = -1) const {
    return places.GetLocationRange(field(name), index);
  }
  Block enter(const char* name, const Message& child, int index = -1) const {
    return {child, *places.GetTreeForNested(field(name), index)};
  }
};

class Document {
 public:
  explicit Document(std::string text) : text_(std::move(text)) {
    // This replacement keeps every byte at its offset.
    for (size_t i = 0; i < text_.size(); ++i) {
      if (text_[i] == '\r' && text_[i + 1] != '\n') text_[i] = '\n';
    }
    TextFormat::Parser parser;
    parser.WriteLocationsTo(&places_);
    if (!parser.ParseFromString(text_, &root_)) {
      throw std::invalid_argument("a config must parse before it is edited");
    }
  }

  const schema::RootConfig& root() const { return root_; }
  Block top() const { return {root_, places_}; }

  size_t offset_of(TextFormat::ParseLocation place) const {
    constexpr int kTabWidth = 8;  // As protobuf counts columns.
    size_t at = 0;
    for (int line = 0; line < place.line; ++line) at = text_.find('\n', at) + 1;
    for (int column = 0; column < place.column; ++at) {
      column += text_[at] == '\t' ? kTabWidth - column % kTabWidth : 1;
    }
    return at;
  }

 private:
  std::string text_;
  schema::RootConfig root_;
  TextFormat::ParseInfoTree places_;
};

enum class PathKind : uint8_t { kPlain, kTemplate, kList };

const std::map<std::string, PathKind, std::less<>> kPathFields = {
    {"directory", PathKind::kPlain},
    {"initial_weights", PathKind::kPlain},
    {"log_filename", PathKind::kPlain},
    {"net", PathKind::kPlain},
    {"npz_filename", PathKind::kPlain},
    {"opponent", PathKind::kPlain},
    {"path", PathKind::kPlain},
    {"tensorboard_path", PathKind::kPlain},
    {"destination_filename", PathKind::kTemplate},
    {"swa_destination_filename", PathKind::kTemplate},
    {"gaviota_paths", PathKind::kList},
    {"syzygy_paths", PathKind::kList}};

std::string absolute_path(const std::string& value, PathKind kind) {
  if (const size_t end = value.find_first_of(":,");
      kind == PathKind::kList && end != std::string::npos) {
    return absolute_path(value.substr(0, end), kind) + value[end] +
           absolute_path(value.substr(end + 1), kind);
  }
  // A path that needs a shell is left as it is, and keeps its warning.
  if (value.empty() || value.find_first_of("/~$") == 0) return value;
  const std::string folder = std::filesystem::current_path() / "";
  if (!config_can_hold(folder)) return value;
  return (kind == PathKind::kTemplate ? as_template(folder) : folder) + value;
}

bool make_absolute(const FieldValue& value) {
  const auto known = kPathFields.find(value.field->name());
  if (known == kPathFields.end() || value.field->message_type() != nullptr) return true;
  auto& owner = const_cast<google::protobuf::Message&>(value.owner);  // The root is not const.
  const std::string path = absolute_path(value.string(), known->second);
  if (value.index < 0) {
    set_string(owner, value.field, path);
  } else {
    owner.GetReflection()->SetRepeatedString(&owner, value.field, value.index, path);
  }
  return false;
}

}  // namespace

bool config_can_hold(const std::string& value) {
  schema::RootConfig holder;
  holder.set_name(value);
  Diagnostics diagnostics("");
  check_values(holder, Field(diagnostics));
  return diagnostics.error_count() == 0;
}

std::string config_literal(const std::string& value) {
  std::string literal = "\"";
  for (const char c : value) {
    if (c == '"' || c == '\\') literal += '\\';
    literal += c;
  }
  return literal + '"';
}

std::string as_template(const std::string& path) {
  std::string result;
  for (const char c : path) result.append(c == '{' || c == '}' ? 2 : 1, c);
  return result;
}

std::string with_loader_fields(std::string text, const std::string& fields) {
  const Document document(text);
  const Block loader = document.top().enter("data_loader", document.root().data_loader());
  return text.insert(document.offset_of(loader.range("output", 0).start), fields + "\n  ");
}

std::optional<std::string> with_last_rule(const std::string& text, const std::string& rule) {
  const Document document(text);
  const auto& section = document.root().training();
  if (section.lr_schedule().empty()) return std::nullopt;
  const Block training = document.top().enter("training", section);
  // A [list] has one place for all of its rules.
  int last = section.lr_schedule_size() - 1;
  while (training.range("lr_schedule", last).end.line < 0) --last;
  size_t at = document.offset_of(training.range("lr_schedule", last).end);
  // A comment stays with its rule.
  if (text[text.find_first_not_of(" \t", at)] == '#') at = text.find_first_of("\r\n", at);
  const char* line_end = text.find("\r\n") == std::string::npos ? "\n  " : "\r\n  ";
  return std::string(text).insert(at, line_end + rule);
}

std::optional<DirectoryEdit> with_directory(const std::string& text, const std::string& stage,
                                            const std::string& directory) {
  const Document document(text);
  const auto& loader = document.root().data_loader();
  const auto found = std::ranges::find(loader.stage(), stage, &schema::StageConfig::name);
  if (found == loader.stage().end() || !found->has_file_path_provider()) return std::nullopt;
  const Block owner = document.top()
                          .enter("data_loader", loader)
                          .enter("stage", *found, static_cast<int>(found - loader.stage().begin()));
  const auto& provider = found->file_path_provider();
  DirectoryEdit edit = {.text = text, .previous = provider.directory()};
  const std::string field = "directory: " + config_literal(directory);
  if (provider.has_directory()) {
    const auto range = owner.enter("file_path_provider", provider).range("directory");
    const size_t start = document.offset_of(range.start);
    edit.text.replace(start, document.offset_of(range.end) - start, field);
  } else {
    const size_t end = document.offset_of(owner.range("file_path_provider").end);
    edit.text.insert(text.find_last_of("}>", end - 1), " " + field + " ");
  }
  return edit;
}

std::string with_absolute_paths(const std::string& text) {
  schema::RootConfig root = stored_config(text);
  for_each_value(root, [](const FieldValue& value) { return make_absolute(value); });
  return canonical_text(root);
}

}  // namespace tabiya::leela
