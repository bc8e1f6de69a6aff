// Parses YAML into its message. The schema decides what each scalar is, so quotes make no
// difference.

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <set>

#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/config/yaml/translation.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;
using pb::FieldDescriptor;

class Reader {
 public:
  explicit Reader(const Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  std::string place_of(const YAML::Mark& mark) const {
    return diagnostics_.place_at(std::max(mark.line, 0), std::max(mark.column, 0));
  }

  void read_block(const YAML::Node& block, pb::Message& message, const Field& at) const {
    if (!block.IsMap()) return at.refuse("is not a block of keys", "write each as `key: value`");
    std::set<std::string> seen;
    for (const auto& entry : block) {
      const std::string& name = entry.first.Scalar();
      const std::string place = place_of(entry.first.Mark());
      const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
      if (field == nullptr) {
        at.refuse_at(place, "unknown key " + in_quotes(name),
                     field_suggestion(name, *message.GetDescriptor()));
      } else if (!seen.insert(name).second) {
        (at / name).refuse_at(place, "is given twice", "keep one of them");
      } else {
        (at / name).set_place(place);
        read_value(entry.second, *field, message, at / name);
      }
    }
  }

 private:
  void read_value(const YAML::Node& node, const FieldDescriptor& field, pb::Message& message,
                  const Field& at) const {
    if (node.IsNull()) return;
    if (field.message_type() != nullptr) {
      return read_block(node, *message.GetReflection()->MutableMessage(&message, &field), at);
    }
    if (!field.is_repeated() || !node.IsSequence()) return read_scalar(node, field, message, at);
    int index = 0;
    for (const YAML::Node& item : node) {
      at[index].set_place(place_of(item.Mark()));
      read_scalar(item, field, message, at[index++]);
    }
  }

  static void read_scalar(const YAML::Node& node, const FieldDescriptor& field,
                          pb::Message& message, const Field& at) {
    if (!node.IsScalar()) return at.refuse("is not a single value", "write `key: value`");
    const std::string& text = node.Scalar();
    if (field.type() == FieldDescriptor::TYPE_STRING) {
      if (text.starts_with("“") || text.starts_with("‘"))
        return at.refuse(in_quotes(text) + " has curly quotes", "type straight ones");
      return set_string(message, &field, text);
    }
    if (field.type() != FieldDescriptor::TYPE_BOOL) return read_number(text, field, message, at);
    bool flag = text == "1";
    if (!flag && text != "0" && !YAML::convert<bool>::decode(node, flag))
      return at.refuse(in_quotes(text) + " is not true or false", "use one of those");
    set_number(message, &field, flag ? 1 : 0);
  }

  /// Python reads 100_000, and people write 1e5 for a count.
  static void read_number(const std::string& text, const FieldDescriptor& field,
                          pb::Message& message, const Field& at) {
    std::string digits = text;
    std::erase(digits, '_');
    double number = 0;
    if (!YAML::convert<double>::decode(YAML::Node(digits), number))
      return at.refuse(in_quotes(text) + " is not a number", "write one as in 2048, 0.5 or 1e-4");
    const bool is_count = number >= 0 && number <= INT32_MAX && number == std::floor(number);
    if (field.type() == FieldDescriptor::TYPE_UINT32 && !is_count) {
      return at.refuse(in_quotes(text) + " is out of range",
                       fmt::format("use a whole number from 0 to {}", INT32_MAX));
    }
    set_number(message, &field, number);
  }

  const Diagnostics& diagnostics_;
};

/// Text that was copied from a web page has no-break spaces, which YAML takes for letters. Those
/// within a name or a path stay.
std::string with_plain_spaces(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";
  std::string plain;
  while (!text.empty()) {
    const bool is_space =
        text.starts_with(kNoBreakSpace) &&
        (plain.empty() || std::string_view("\n :-,").find(plain.back()) != std::string_view::npos);
    plain += is_space ? ' ' : text.front();
    text.remove_prefix(is_space ? kNoBreakSpace.size() : 1);
  }
  return plain;
}

}  // namespace

void parse_yaml_text(std::string_view text, pb::Message& root, Diagnostics& diagnostics) {
  const Field at(diagnostics);
  const std::optional<std::string> clean = plain_text(text, at);
  if (!clean) return;
  const Reader reader(diagnostics);
  try {
    bool has_read = false;
    for (const YAML::Node& document : YAML::LoadAll(with_plain_spaces(*clean))) {
      if (document.IsNull()) continue;
      if (std::exchange(has_read, true)) {
        return at.refuse_at(reader.place_of(document.Mark()), "a second document begins",
                            "remove the --- or ... before this line");
      }
      reader.read_block(document, root, at);
    }
  } catch (const YAML::Exception& error) {
    at.refuse_at(reader.place_of(error.mark), "is not valid YAML: " + in_quotes(error.msg),
                 "indent with spaces, not tabs, and put a space after each key's colon");
  }
}

}  // namespace tabiya::leela
