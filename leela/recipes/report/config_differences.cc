#include "tabiya/leela/recipes/report/config_differences.h"

#include <fmt/core.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <map>

#include "proto/config.pb.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {
namespace {

using google::protobuf::FieldDescriptor;
using Fields = std::map<std::string, std::string>;

/// A list's element is known by its name if it has one, so that an added stage shifts no others.
std::string key_of(const FieldValue& element) {
  const google::protobuf::Message& message = element.message();
  const FieldDescriptor* name = message.GetDescriptor()->FindFieldByName("name");
  const std::string key = name == nullptr ? "" : FieldValue{message, name}.string();
  return key.empty() ? std::to_string(element.index) : key;
}

void flatten(const google::protobuf::Message& message, const std::string& prefix,
             const std::string& folder, Fields& fields) {
  for_each_value(message, [&](const FieldValue& value) {
    std::string path = prefix + std::string(value.field->name());
    if (value.field->cpp_type() == FieldDescriptor::CPPTYPE_MESSAGE) {
      if (value.field->is_repeated()) path += fmt::format("[{}]", key_of(value));
      if (value.message().ByteSizeLong() == 0) fields[path] = "{}";
      flatten(value.message(), path + '.', folder, fields);
      return false;
    }
    const bool is_string = value.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING;
    std::string text = is_string ? value.string() : value.text();
    if (text.starts_with(folder + '/')) text.replace(0, folder.size(), "RUN");
    fields[path] += (value.index > 0 ? ", " : "") + text;
    return false;
  });
}

}  // namespace

std::vector<ConfigDifference> config_differences(const std::vector<const StoredRun*>& runs) {
  std::map<std::string, std::vector<std::string>> table;
  for (size_t i = 0; i < runs.size(); ++i) {
    schema::RootConfig root;
    google::protobuf::TextFormat::ParseFromString(runs[i]->config.text, &root);
    Fields fields;
    flatten(root, "", runs[i]->original_folder, fields);
    for (const auto& [path, text] : fields)
      table.try_emplace(path, runs.size()).first->second[i] = text;
  }
  std::vector<ConfigDifference> differences;
  for (const auto& [path, values] : table) {
    if (std::ranges::count(values, values[0]) < std::ssize(values))
      differences.push_back({path, values});
  }
  return differences;
}

}  // namespace tabiya::leela
