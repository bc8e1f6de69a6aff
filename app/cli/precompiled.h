// Every command parses these, so they are precompiled. A file still includes what it uses.

#include <fmt/ranges.h>

#include <chrono>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
