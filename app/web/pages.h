#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace tabiya::app {

/// Returns a page of the folder pages/ as one file. Each {{name}} in it is replaced by that file,
/// and {{data}} by `data`, which cannot end the element that holds it.
std::string web_page(const std::string& name, const nlohmann::json& data);

/// Whether a file that starts with these bytes is the report of a run.
bool is_report(std::string_view start);

}  // namespace tabiya::app
