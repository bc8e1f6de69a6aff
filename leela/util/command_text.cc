#include "tabiya/leela/util/command_text.h"

#include <cerrno>
#include <cstdlib>
#include <sstream>

#include "tabiya/leela/util/shell.h"

namespace tabiya::leela {
namespace {

constexpr const char* kProgramName = "tabiya";

/// Whether a shell finds this file under the program's name.
bool is_in_path(const std::filesystem::path& program) {
  const char* const path = std::getenv("PATH");
  std::istringstream folders(path == nullptr ? "" : path);
  std::error_code missing;
  for (std::string folder; std::getline(folders, folder, ':');) {
    const auto found = std::filesystem::path(folder) / kProgramName;
    if (std::filesystem::is_regular_file(found, missing))
      return std::filesystem::equivalent(found, program, missing);
  }
  return false;
}

}  // namespace

std::string program_word(bool from_any_folder) {
  const std::filesystem::path started = program_invocation_name;
  if (started.filename() != kProgramName || !started.has_parent_path() || is_in_path(started))
    return kProgramName;
  return shell_word(from_any_folder ? std::filesystem::absolute(started) : started);
}

std::string short_path(const std::filesystem::path& path) {
  std::error_code removed;
  const auto relative = path.lexically_relative(std::filesystem::current_path(removed));
  return path.is_relative() || relative.empty() || *relative.begin() == ".." ? path : relative;
}

}  // namespace tabiya::leela
