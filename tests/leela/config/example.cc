#include "tests/leela/config/example.h"

#include <algorithm>

#include "tabiya/engine/base/error.h"

namespace tabiya::leela::example {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string edited(const std::string& from, const std::string& to, std::string text) {
  return text.replace(text.find(from), from.size(), to);
}

Config parse(const std::string& text, const ConfigOverrides& overrides) {
  return parse_config(text, "c", overrides);
}

std::string error_of(const std::string& text, const ConfigOverrides& overrides) {
  try {
    parse(text, overrides);
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

void expect_refusals(const std::vector<Case>& cases) {
  for (const auto& [from, to, expected] : cases) {
    const std::string error = error_of(edited(from, to));
    EXPECT_THAT(error, HasSubstr(expected)) << to;
    EXPECT_THAT(error, HasSubstr("\n  fix: ")) << to;
    EXPECT_EQ(std::ranges::count(error, '\n'), 1) << error;
  }
}

void expect_warnings(std::vector<std::string> Config::* list, const std::vector<Case>& cases) {
  for (const auto& [from, to, expected] : cases) {
    EXPECT_THAT(parse(edited(from, to)).*list, ElementsAre(HasSubstr(expected))) << to;
  }
}

}  // namespace tabiya::leela::example
