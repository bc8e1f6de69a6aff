#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <variant>
#include <vector>

namespace tabiya::app {

/// A value to print as JSON. It keeps the JSON library, which is slow to compile, out of the
/// commands.
struct Json {
  struct Member;
  using Array = std::vector<Json>;
  using Object = std::vector<Member>;  ///< Printed in this order.

  std::variant<bool, int64_t, double, std::string, Array, Object> value;

  template <std::same_as<bool> T>
  Json(T flag) : value(flag) {}
  Json(int number);
  Json(int64_t number);
  Json(double number);
  Json(std::string text);
  Json(Array items);
  Json(Object members);
  Json(const std::vector<std::string>& texts);
  Json(const std::map<std::string, double>& numbers);
};

struct Json::Member {
  std::string key;
  Json value;
};

/// One line of printable ASCII. A number that is not finite becomes null.
std::string to_string(const Json& json);

}  // namespace tabiya::app
