#include "tabiya/leela/run/password.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <fstream>
#include <regex>
#include <sstream>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::leela {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxShownBytes = 500;
constexpr size_t kLongestLine = 4096;
constexpr size_t kLongestEscape = 8;

/// Matches the password with any of its characters escaped, as in an address, JSON or HTML.
std::regex spellings_of(const std::string& password) {
  std::string pattern;
  for (const unsigned char byte : password) {
    const char* escapes = byte == ' '               ? R"(\+|&#?\w{1,8};|)"
                          : std::isalnum(byte) != 0 ? ""
                                                    : R"(&#?\w{1,8};|\\u\w{4}|)";
    // An entity or a \u escape also covers the later bytes of its character.
    const bool is_later_byte = (byte & 0xC0) == 0x80;
    pattern += fmt::format(R"((?:{1}%{0:02X}|%{0:02x}|\\?\x{0:02x}){2})", byte, escapes,
                           is_later_byte ? "?" : "");
  }
  return std::regex(pattern);
}

/// Escapes leave letters and digits alone, so any few bytes may stand for each of the others.
std::regex any_spelling_of(const std::string& password) {
  std::string pattern;
  size_t gap = 0;
  for (const char letter : password) {
    if (std::isalnum(static_cast<unsigned char>(letter)) == 0) {
      ++gap;
      continue;
    }
    if (gap > 0 && !pattern.empty()) pattern += fmt::format(".{{1,{}}}?", gap * kLongestEscape);
    pattern += letter;
    gap = 0;
  }
  return std::regex(pattern.empty() ? "[^\\s\\S]" : pattern);
}

/// Returns an empty string if the file is absent or does not set it.
std::string password_in(const fs::path& path) {
  const std::string& name = path.native();
  const std::regex assignment(
      R"re(\s*(?:export\s+)?UPLOAD_PWD\s*=\s*(?:'([^']*)'|"((?:\\.|[^"\\])*)"|(.*?))(?:\s+#[^\n]*)?\s*)re");
  std::string password;
  std::ostringstream bytes;
  bytes << std::ifstream(path).rdbuf();
  std::istringstream file(decode_text(bytes.str()));
  std::smatch parts;
  std::string line;
  for (int number = 1; std::getline(file, line); ++number) {
    if (line.find('\0') != std::string::npos) {
      throw Error(name + ": the file has NUL bytes, so it is not text", "save it as UTF-8");
    }
    if (line.size() > kLongestLine || !std::regex_match(line, parts, assignment)) continue;
    const std::string bare = parts.str(3);
    if (bare.starts_with('"') || bare.starts_with('\'')) {
      throw Error(fmt::format("{}:{}: UPLOAD_PWD does not end with its quote", name, number),
                  "close the quote");
    }
    if ((parts.str(2) + bare).find("${") != std::string::npos) {
      throw Error(
          fmt::format("{}:{}: UPLOAD_PWD has a ${{…}}, which is not expanded", name, number),
          "write the password itself, in single quotes");
    }
    password =
        parts.str(1) + std::regex_replace(parts.str(2), std::regex(R"(\\(["\\]))"), "$1") + bare;
  }
  return password;
}

}  // namespace

std::string upload_password(const fs::path& config_file) {
  if (const char* given = std::getenv("UPLOAD_PWD")) return given;
  std::error_code ignored;
  const fs::path working_folder = fs::current_path(ignored);
  if (std::string password = password_in(".env"); !password.empty()) return password;
  for (fs::path folder :
       {(working_folder / config_file).lexically_normal().parent_path(), working_folder}) {
    for (; folder.has_relative_path(); folder = folder.parent_path()) {
      // A shared folder such as /tmp may hold anybody's file.
      struct stat status = {};
      if (::stat((folder / ".env").c_str(), &status) != 0 || !S_ISREG(status.st_mode) ||
          status.st_uid != ::geteuid()) {
        continue;
      }
      if (std::string password = password_in(folder / ".env"); !password.empty()) return password;
    }
  }
  return {};
}

std::string reply_for_log(std::string reply, const std::string& password) {
  for (size_t at = reply.find(password); at != std::string::npos;
       at = reply.find(password, at + 3)) {
    reply.replace(at, password.size(), "***");
  }
  reply.resize(std::min(reply.find_last_not_of(" \r\n") + 1, kLongestLine));
  std::ranges::replace_if(reply, [](char byte) { return byte == '\r' || byte == '\n'; }, ' ');
  reply = std::regex_replace(reply, spellings_of(password), "***");
  return std::regex_replace(reply, any_spelling_of(password), "***").substr(0, kMaxShownBytes);
}

}  // namespace tabiya::leela
