#include "tabiya/app/web/pages.h"

#include <map>

#define TABIYA_PAGE(symbol, name, path)                                                       \
  asm(".pushsection .rodata\nkPage_" #symbol ": .incbin \"" path "\"\n.byte 0\n.popsection"); \
  extern "C" [[gnu::visibility("hidden")]] const char kPage_##symbol[];
#include "pages.inc"
#undef TABIYA_PAGE

namespace tabiya::app {
namespace {

#define TABIYA_PAGE(symbol, name, path) {name, kPage_##symbol},
const std::map<std::string_view, std::string_view> kFiles = {
#include "pages.inc"  // NOLINT(readability-duplicate-include)
};

std::string script_text(const nlohmann::json& data) {
  std::string text;
  for (const char letter : data.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)) {
    text += letter == '<' ? std::string_view("\\u003c") : std::string_view(&letter, 1);
  }
  return text;
}

}  // namespace

std::string web_page(const std::string& name, const nlohmann::json& data) {
  std::string page;
  std::string_view rest = kFiles.at(name);
  for (size_t open = 0; (open = rest.find("{{")) != rest.npos;) {
    const size_t close = rest.find("}}", open);
    const std::string_view part = rest.substr(open + 2, close - open - 2);
    page += rest.substr(0, open);
    page += part == "data" ? script_text(data) : std::string(kFiles.at(part));
    rest.remove_prefix(close + 2);
  }
  return page += rest;
}

bool is_report(std::string_view start) {
  return start.starts_with("<!DOCTYPE html>\n<!-- tabiya report ");
}

}  // namespace tabiya::app
