#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace tabiya::fuzz {

struct Target {
  /// It may refuse the bytes with an error meant for the user. Anything else is a finding.
  std::function<void(std::string_view bytes)> run;
  std::function<std::vector<std::string>()> seeds;
};

/// By name.
std::map<std::string, Target> data_targets();
std::map<std::string, Target> other_targets();
std::map<std::string, Target> play_targets();

/// A path at which the bytes can be read until the next call.
std::string as_file(std::string_view bytes);

}  // namespace tabiya::fuzz
