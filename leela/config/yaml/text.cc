// Parses YAML into its message. The schema decides what each scalar is, so quotes make no
// difference.

#include <fmt/core.h>
#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <cmath>
#include <map>
#include <set>
#include <sstream>

#include "tabiya/leela/config/text_format.h"
#include "tabiya/leela/config/yaml/translation.h"

namespace tabiya::leela {
namespace {

namespace pb = google::protobuf;
using pb::FieldDescriptor;

constexpr size_t kMaxUnknownKeys = 256;
constexpr size_t kMaxNameBytes = 256;

struct PastLimit {
  YAML::Mark mark;
  const char* cause;
  const char* fix;
};

/// Follows the parser without keeping anything, and throws PastLimit before a text could take much
/// memory. An alias counts for all that it stands for.
class LimitCheck final : public YAML::EventHandler {
  using Anchor = YAML::anchor_t;
  using Style = YAML::EmitterStyle::value;

  void OnDocumentStart(const YAML::Mark& mark) override {
    constexpr int kMaxDocuments = 16;
    // The parser gives empty documents for ever at a character that it cannot take.
    if (std::exchange(document_start_, mark.pos) == mark.pos) {
      throw PastLimit{mark, "is not valid YAML: no key or value can begin here",
                      "remove the stray character, or start a comment's line with #"};
    }
    if (++documents_ > kMaxDocuments)
      throw PastLimit{mark, "the file has too many documents", "keep one config, without ---"};
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, Anchor anchor) override { OnScalar(mark, "", anchor, ""); }
  void OnAlias(const YAML::Mark& mark, Anchor anchor) override { add(mark, sizes_[anchor]); }
  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, Anchor anchor,
                const std::string& value) override {
    begin(mark, anchor, value.size());
    end();
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, Anchor anchor,
                       Style /*style*/) override {
    begin(mark, anchor, 0);
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, Anchor anchor,
                  Style /*style*/) override {
    begin(mark, anchor, 0);
  }
  void OnSequenceEnd() override { end(); }
  void OnMapEnd() override { end(); }

  void begin(const YAML::Mark& mark, Anchor anchor, size_t bytes) {
    open_.emplace_back(anchor, total_);
    add(mark, bytes);
  }
  void end() {
    sizes_[open_.back().first] = total_ - open_.back().second;
    open_.pop_back();
  }
  void add(const YAML::Mark& mark, size_t bytes) {
    constexpr size_t kBytesPerValue = 32;
    constexpr size_t kMaxBytes = 2 << 20;
    total_ += bytes + kBytesPerValue;
    if (total_ <= kMaxBytes) return;
    throw PastLimit{
        mark, "with its aliases written out, the config passes the limit of 2 MiB or 65,536 values",
        "use fewer values, such as one glob for many folders"};
  }

  int documents_ = 0;
  int document_start_ = -1;
  size_t total_ = 0;
  std::vector<std::pair<Anchor, size_t>> open_;  ///< Each with the total at its start.
  std::map<Anchor, size_t> sizes_;
};

void check_limits(const std::string& text) {
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  for (LimitCheck check; parser.HandleNextDocument(check);) {
  }
}

class Reader {
 public:
  explicit Reader(const Diagnostics& diagnostics) : diagnostics_(diagnostics) {}

  std::string place_of(const YAML::Mark& mark) const {
    return diagnostics_.place_at(std::max(mark.line, 0), std::max(mark.column, 0));
  }

  void read_block(const YAML::Node& block, pb::Message& message, const Field& at) {
    if (!block.IsMap()) return at.refuse("is not a block of keys", "write each as `key: value`");
    std::set<std::string> seen;
    for (const auto& entry : block) {
      const std::string& name = entry.first.Scalar();
      const std::string place = place_of(entry.first.Mark());
      const FieldDescriptor* field = message.GetDescriptor()->FindFieldByName(name);
      if (!seen.insert(name).second) {
        (at / name.substr(0, kMaxNameBytes)).refuse_at(place, "is given twice", "keep one of them");
      } else if (field == nullptr) {
        if (unknown_keys.size() == kMaxUnknownKeys)
          return at.refuse_at(place, "has too many unknown keys", "check that this is the config");
        UnknownKey key = {at, message.GetDescriptor(), name.substr(0, kMaxNameBytes), place};
        if (entry.second.IsScalar() || entry.second.IsNull()) key.value = entry.second.Scalar();
        unknown_keys.push_back(std::move(key));
      } else {
        (at / name).set_place(place);
        read_value(entry.second, *field, message, at / name);
      }
    }
  }

  std::vector<UnknownKey> unknown_keys;

 private:
  void read_value(const YAML::Node& node, const FieldDescriptor& field, pb::Message& message,
                  const Field& at) {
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
      // A string with a default is one of a few names, which may be in any letter case.
      const bool is_choice = field.has_default_value() || field.name() == "gpu";
      return set_string(message, &field, is_choice ? lowered(text) : text);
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

std::vector<UnknownKey> parse_yaml_text(std::string_view text, pb::Message& root,
                                        Diagnostics& diagnostics) {
  const Field at(diagnostics);
  const std::optional<std::string> clean = plain_text(text, at);
  if (!clean) return {};
  const std::string plain = with_plain_spaces(*clean);
  Reader reader(diagnostics);
  try {
    check_limits(plain);
    bool has_read = false;
    for (const YAML::Node& document : YAML::LoadAll(plain)) {
      if (document.IsNull()) continue;
      if (std::exchange(has_read, true)) {
        at.refuse_at(reader.place_of(document.Mark()), "a second document begins",
                     "remove the --- or ... before this line");
        break;
      }
      reader.read_block(document, root, at);
    }
    if (!has_read) at.refuse("the file has no keys", "check that this is the config");
  } catch (const PastLimit& limit) {
    at.refuse_at(reader.place_of(limit.mark), limit.cause, limit.fix);
  } catch (const YAML::Exception& error) {
    const bool has_fence = plain.starts_with("```") || plain.find("\n```") != std::string::npos;
    at.refuse_at(reader.place_of(error.mark), "is not valid YAML: " + in_quotes(error.msg),
                 has_fence
                     ? "remove the lines of ```, which belong to Markdown"
                     : "indent with spaces, not tabs, and put a space after each key's colon");
  }
  return std::move(reader.unknown_keys);
}

}  // namespace tabiya::leela
