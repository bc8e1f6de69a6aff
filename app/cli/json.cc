#include "tabiya/app/cli/json.h"

#include <nlohmann/json.hpp>

namespace tabiya::app {
namespace {

struct ToLibrary {
  nlohmann::ordered_json operator()(const auto& scalar) const { return scalar; }
  nlohmann::ordered_json operator()(const Json::Array& items) const {
    auto array = nlohmann::ordered_json::array();
    for (const Json& item : items) array.push_back(std::visit(*this, item.value));
    return array;
  }
  nlohmann::ordered_json operator()(const Json::Object& members) const {
    auto object = nlohmann::ordered_json::object();
    for (const auto& [key, member] : members) object[key] = std::visit(*this, member.value);
    return object;
  }
};

}  // namespace

Json::Json(int number) : value(int64_t{number}) {}
Json::Json(int64_t number) : value(number) {}
Json::Json(double number) : value(number) {}
Json::Json(std::string text) : value(std::move(text)) {}
Json::Json(Array items) : value(std::move(items)) {}
Json::Json(Object members) : value(std::move(members)) {}
Json::Json(const std::vector<std::string>& texts) : value(Array(texts.begin(), texts.end())) {}
Json::Json(const std::map<std::string, double>& numbers) : value(Object{}) {
  for (const auto& [key, number] : numbers) std::get<Object>(value).push_back({key, number});
}

std::string to_string(const Json& json) {
  return std::visit(ToLibrary{}, json.value)
      .dump(/*indent=*/-1, ' ', /*ensure_ascii=*/true,
            nlohmann::ordered_json::error_handler_t::replace);
}

}  // namespace tabiya::app
