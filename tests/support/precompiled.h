// Precompiled for the compiler and for clang-tidy, since parsing these is a third of the work on a
// test. A test still includes what it uses.

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cmath>
#include <filesystem>
#include <future>
#include <nlohmann/json.hpp>
#include <numeric>
#include <span>
