#include "tabiya/leela/config/text_format.h"

#include <fmt/format.h>
#include <google/protobuf/io/tokenizer.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>
#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <stdexcept>
#include <utility>

#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;
using pb::FieldDescriptor;
using pb::TextFormat;
using pb::io::Tokenizer;

/// Something that protobuf reported, at a zero-based position.
struct Complaint {
  int line = 0;
  int column = 0;
  std::string text;
  bool is_error = false;
};

/// Unknown fields arrive as warnings, and parsing goes on. Nothing after an error can be trusted.
class Complaints : public pb::io::ErrorCollector {
 public:
#if GOOGLE_PROTOBUF_VERSION >= 4022000
  void RecordWarning(int line, int column, absl::string_view text) override {
    add({line, column, std::string(text)});
  }
  void RecordError(int line, int column, absl::string_view text) override {
    add({line, column, std::string(text), /*is_error=*/true});
  }
#else
  void AddWarning(int line, int column, const std::string& text) override {
    add({line, column, text});
  }
  void AddError(int line, int column, const std::string& text) override {
    add({line, column, text, /*is_error=*/true});
  }
#endif

  std::vector<Complaint> all;

 private:
  void add(const Complaint& complaint) {
    constexpr size_t kMax = 64;
    if (!failed_ && all.size() < kMax) all.push_back(complaint);
    failed_ |= complaint.is_error;
  }

  bool failed_ = false;
};

std::vector<Complaint> parse(const std::string& text, pb::Message& message,
                             TextFormat::ParseInfoTree* places) {
  Complaints complaints;
  TextFormat::Parser parser;
  parser.RecordErrorsTo(&complaints);
  parser.WriteLocationsTo(places);
  parser.AllowUnknownField(true);
  parser.SetRecursionLimit(32);
  if (!parser.ParseFromString(text, &message) && complaints.all.empty()) {
    complaints.all.push_back({.text = "cannot be parsed", .is_error = true});
  }
  return complaints.all;
}

/// Where protobuf was when it complained. The cause is found from this, and not from its message.
struct Context {
  Field field;
  /// The type of the enclosing block, or null if that is unknown.
  const pb::Descriptor* owner = nullptr;
  std::string name;  ///< Empty if the block has no field yet.
  int line = 0;
  int column = 0;
  std::map<std::string, int> blocks_seen;
  std::set<std::string> earlier_names;  ///< The fields before this one in its block.
  /// The tokens on both sides of the complaint.
  Tokenizer::Token before{};
  Tokenizer::Token after{};
  bool is_nested = false;

  const FieldDescriptor* descriptor() const {
    return owner != nullptr ? owner->FindFieldByName(name) : nullptr;
  }
  Field named() const { return name.empty() ? field : field / name.substr(0, 100); }
};

Context context_of(const Complaint& complaint, const std::string& text, const pb::Descriptor& type,
                   const Field& at) {
  pb::io::ArrayInputStream stream(text.data(), static_cast<int>(text.size()));
  Complaints ignored;
  Tokenizer tokens(&stream, &ignored);
  tokens.set_comment_style(Tokenizer::SH_COMMENT_STYLE);
  tokens.set_allow_f_after_float(true);

  std::vector<Context> open = {{.field = at, .owner = &type}};
  std::vector<bool> in_list = {false};
  while (tokens.Next()) {
    const Tokenizer::Token& token = tokens.current();
    if (std::pair(token.line, token.column) >= std::pair(complaint.line, complaint.column)) break;
    Context& block = open.back();
    const bool is_value =
        in_list.back() || tokens.previous().text == ":" || tokens.previous().text == "-";
    if (token.type == Tokenizer::TYPE_IDENTIFIER && !is_value) {
      block.earlier_names.insert(std::exchange(block.name, token.text));
      block.line = token.line;
      block.column = token.column;
    } else if (token.text == "[" || token.text == "]") {
      in_list.back() = token.text == "[";
    } else if (token.text == "{" || token.text == "<") {
      const FieldDescriptor* field = block.descriptor();
      const bool repeated = field != nullptr && field->is_repeated();
      open.push_back(
          {.field = repeated ? block.named()[block.blocks_seen[block.name]++] : block.named(),
           .owner = field != nullptr ? field->message_type() : nullptr});
      in_list.push_back(false);
    } else if ((token.text == "}" || token.text == ">") && open.size() > 1) {
      open.pop_back();
      in_list.pop_back();
    }
  }
  Context& context = open.back();
  context.before = tokens.previous();
  context.after = tokens.current();
  context.is_nested = open.size() > 1;
  return context;
}

std::vector<std::string> value_names(const pb::EnumDescriptor& type) {
  std::vector<std::string> names;
  names.reserve(static_cast<size_t>(type.value_count()));
  for (int i = 0; i < type.value_count(); ++i) names.emplace_back(type.value(i)->name());
  return names;
}

std::string form_of(const FieldDescriptor& field) {
  switch (field.cpp_type()) {
    case FieldDescriptor::CPPTYPE_MESSAGE:
      return "a block, as in { ... }";
    case FieldDescriptor::CPPTYPE_STRING:
      return "text in straight quotes, on one line, with \\\\ for a backslash";
    case FieldDescriptor::CPPTYPE_BOOL:
      return "true or false";
    case FieldDescriptor::CPPTYPE_ENUM:
      return fmt::format("a name without quotes, such as {}",
                         value_names(*field.enum_type()).back());
    case FieldDescriptor::CPPTYPE_FLOAT:
    case FieldDescriptor::CPPTYPE_DOUBLE:
      return "a number, such as 0.5 or 1e-7";
    default:
      return fmt::format("a whole number in plain digits ({})", field.type_name());
  }
}

struct Explanation {
  std::string cause;
  std::string fix;
  bool about_name = false;  ///< The place to show is the field's name, not where parsing stopped.
};

/// Protobuf refuses a field that clashes with an earlier one as soon as it has read the name.
std::optional<Explanation> explain_clash(const FieldDescriptor& field, const Context& context) {
  if (field.is_repeated() || context.before.text != context.name) return std::nullopt;
  for (const std::string& name : context.earlier_names) {
    const FieldDescriptor* other = context.owner->FindFieldByName(name);
    if (other == &field) return Explanation{"is given twice", "keep one of them", true};
    if (other != nullptr && field.containing_oneof() != nullptr &&
        other->containing_oneof() == field.containing_oneof()) {
      return Explanation{"cannot be given together with " + name, "keep one of them", true};
    }
  }
  return std::nullopt;
}

bool names_no_value(const Tokenizer::Token& token, const pb::EnumDescriptor& type) {
  if (token.type == Tokenizer::TYPE_IDENTIFIER) return type.FindValueByName(token.text) == nullptr;
  uint64_t number = 0;
  return token.type == Tokenizer::TYPE_INTEGER &&
         Tokenizer::ParseInteger(token.text, INT32_MAX, &number) &&
         type.FindValueByNumber(static_cast<int>(number)) == nullptr;
}

Explanation explain(const Complaint& complaint, const Context& context) {
  const FieldDescriptor* field = context.descriptor();
  const std::string& before = context.before.text;
  const Tokenizer::Token& after = context.after;
  const bool is_after_name = !context.name.empty() && before == context.name;
  if (!complaint.is_error && is_after_name && field == nullptr && context.owner != nullptr)
    return {"unknown field", field_suggestion(context.name, *context.owner), true};
  if (after.type == Tokenizer::TYPE_SYMBOL && static_cast<unsigned char>(after.text[0]) >= 0x80) {
    return {
        "a character that is not ASCII, such as a curly quote or a no-break space, is outside "
        "any string",
        "type it again, with straight quotes (\") and plain spaces"};
  }
  if (field != nullptr) {
    if (const auto clash = explain_clash(*field, context)) return *clash;
    const pb::EnumDescriptor* names = field->enum_type();
    if (names != nullptr && !is_after_name && names_no_value(context.before, *names))
      return {"unknown value " + in_quotes(before), suggestion(before, value_names(*names)), true};
  }
  const bool is_at_token =
      std::pair(after.line, after.column) == std::pair(complaint.line, complaint.column);
  if (after.type == Tokenizer::TYPE_END && is_at_token && context.is_nested)
    return {"the text ends inside a block", "add the missing }"};

  // Protobuf's message is shown as it is, and ends with the user's token.
  std::string cause = complaint.text.substr(0, 200);
  std::ranges::replace_if(cause, [](char c) { return c < ' ' || c > '~'; }, '?');
  const bool awaits_value = is_after_name || before == ":" || before == "-" || before == "[";
  const bool may_follow_value = !is_at_token || after.type == Tokenizer::TYPE_IDENTIFIER ||
                                (after.text == "}" && context.is_nested);
  if (field == nullptr || !(awaits_value || may_follow_value))
    return {cause, "write fields as `name: value` or `name { ... }`, and comments after #"};
  return {cause, fmt::format("after \"{}:\" comes {}", context.name, form_of(*field))};
}

void record_places(const pb::Descriptor& type, const TextFormat::ParseInfoTree& tree,
                   const pb::Message& message, const Field& at, const Diagnostics& diagnostics) {
  const pb::Reflection& reflection = *message.GetReflection();
  // for_each_value() is not enough here: it omits a zero that is written in a proto3 message.
  for (int f = 0; f < type.field_count(); ++f) {
    const FieldDescriptor* field = type.field(f);
    const bool repeated = field->is_repeated();
    const TextFormat::ParseLocation first = tree.GetLocation(field, repeated ? 0 : -1);
    if (first.line < 0) continue;
    const Field whole = at / field->name();
    whole.set_place(diagnostics.place_at(first.line, first.column));

    const int count = repeated ? reflection.FieldSize(message, field) : 1;
    // A [list] has one location for all of its elements.
    const bool each_placed = repeated && count > 0 && tree.GetLocation(field, count - 1).line >= 0;
    for (int i = 0; i < count; ++i) {
      const Field element = repeated ? whole[i] : whole;
      if (each_placed) {
        const TextFormat::ParseLocation own = tree.GetLocation(field, i);
        element.set_place(diagnostics.place_at(own.line, own.column));
      }
      if (field->message_type() == nullptr) continue;
      record_places(*field->message_type(), *tree.GetTreeForNested(field, repeated ? i : -1),
                    repeated ? reflection.GetRepeatedMessage(message, field, i)
                             : reflection.GetMessage(message, field),
                    element, diagnostics);
    }
  }
}

void check_string(const std::string& value, const Field& at) {
  if (!is_utf8(value)) {
    at.refuse(in_quotes(value) + " is not UTF-8", "write the characters themselves, in UTF-8");
  } else if (std::ranges::any_of(value, [](unsigned char c) { return c < ' ' || c == 0x7F; })) {
    at.refuse(in_quotes(value) + " has a control character", "write a backslash as \\\\");
  }
}

}  // namespace

std::optional<std::string> plain_text(std::string_view text, const Field& at) {
  if (text.find('\0') != std::string_view::npos) {
    at.refuse("the file has NUL bytes, so it is not text, or UTF-16 with no byte-order mark",
              "give a config in textproto or YAML; for such UTF-16, add --encoding utf-16le");
    return std::nullopt;
  }
  std::string result;
  for (size_t i = 0; i < text.size(); ++i) {
    if (!text.substr(i).starts_with("\r\n")) result += text[i] == '\r' ? '\n' : text[i];
  }
  return result;
}

void parse_file_text(std::string_view text, pb::Message& root, Diagnostics& diagnostics) {
  const Field at(diagnostics);
  const std::optional<std::string> plain = plain_text(text, at);
  if (!plain) return;
  const std::string& clean = *plain;
  TextFormat::ParseInfoTree tree;
  const std::vector<Complaint> complaints = parse(clean, root, &tree);
  for (const Complaint& complaint : complaints) {
    const Context context = context_of(complaint, clean, *root.GetDescriptor(), at);
    const auto [cause, fix, about_name] = explain(complaint, context);
    context.named().refuse_at(about_name ? diagnostics.place_at(context.line, context.column)
                                         : diagnostics.place_at(complaint.line, complaint.column),
                              cause, fix);
  }
  if (complaints.empty()) record_places(*root.GetDescriptor(), tree, root, at, diagnostics);
}

bool parse_flag_text(const std::string& text, pb::Message& message, const Field& at,
                     const std::string& flag) {
  const std::vector<Complaint> complaints = parse(text, message, nullptr);
  for (const Complaint& complaint : complaints) {
    const Context context = context_of(complaint, text, *message.GetDescriptor(), at);
    const Explanation explanation = explain(complaint, context);
    context.named().refuse_at(flag, explanation.cause, explanation.fix);
  }
  return complaints.empty();
}

void check_values(const pb::Message& message, const Field& at) {
  for_each_value(message, [&](const FieldValue& value) {
    if (value.field->message_type() != nullptr) return true;
    const pb::EnumDescriptor* names = value.field->enum_type();
    const Field field = at / value.path;
    if (value.field->cpp_type() == FieldDescriptor::CPPTYPE_STRING) {
      check_string(value.string(), field);
    } else if (const double number = value.number(); !std::isfinite(number)) {
      field.refuse(fmt::format("{} is not a finite number", number), "use one below 3e38 in size");
    } else if (names != nullptr && names->FindValueByNumber(static_cast<int>(number)) == nullptr) {
      field.refuse(fmt::format("unknown value {}", number), suggestion("", value_names(*names)));
    }
    return false;
  });
}

std::string canonical_text(const pb::Message& message) {
  TextFormat::Printer printer;
  printer.SetUseUtf8StringEscaping(true);
  printer.SetUseShortRepeatedPrimitives(true);
  std::string text;
  if (!printer.PrintToString(message, &text)) throw std::logic_error("a config cannot be printed");
  return text;
}

}  // namespace tabiya::leela
