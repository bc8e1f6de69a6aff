#pragma once

// Parses and prints textproto configs. Internal to leela/config.

#include <optional>
#include <string>
#include <string_view>

#include "tabiya/leela/config/diagnostics.h"
#include "tabiya/leela/util/messages.h"

namespace tabiya::leela {

/// Returns the decoded text with \n line endings, or nothing if it is refused.
std::optional<std::string> plain_text(std::string_view text, const Field& at);

/// Reads a file's text into `root`, and records each field's place or what is wrong.
void parse_file_text(std::string_view text, google::protobuf::Message& root,
                     Diagnostics& diagnostics);

/// Reads fields of the message at `at` from a flag, which errors name. False if there were any.
bool parse_flag_text(const std::string& text, google::protobuf::Message& message, const Field& at,
                     const std::string& flag);

/// Refuses what no field may hold: numbers that are not finite or name no enum value, and strings
/// that are not UTF-8 or have control characters.
void check_values(const google::protobuf::Message& message, const Field& at);

/// Prints one field per line, in the schema's order.
std::string canonical_text(const google::protobuf::Message& message);

}  // namespace tabiya::leela
