#include "tabiya/leela/train/devices.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <numeric>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::leela {

DeviceChoice DeviceChoice::parse(const std::string& text) {
  if (text == "auto") return {};
  if (text == "cpu" || text == "cuda") return {text == "cpu" ? Kind::kCpu : Kind::kCuda};
  constexpr std::string_view kPrefix = "cuda:";
  std::vector<int> indices;
  const char* const end = text.data() + text.size();
  for (const char* at = text.starts_with(kPrefix) ? text.data() + kPrefix.size() : end; at != end;
       ++at) {
    int index = 0;
    const auto number = std::from_chars(at, end, index);
    if (number.ec != std::errc{} || index < 0 || std::ranges::count(indices, index) > 0) break;
    indices.push_back(index);
    at = number.ptr;
    if (at == end) return {Kind::kCuda, indices};
    if (*at != ',') break;
  }
  throw Error(fmt::format("\"{}\" is not auto, cpu, cuda, cuda:N or cuda:N,M", text));
}

std::optional<DeviceChoice> DeviceChoice::from_config(const Config& config) {
  if (config.gpu.empty() || !has_nvidia_gpu()) return std::nullopt;
  const bool is_any = config.gpu == "all";
  const int index = is_any ? 0 : std::stoi(config.gpu);
  if (index >= find_gpus().count) return std::nullopt;
  return is_any ? DeviceChoice{Kind::kCuda} : DeviceChoice{Kind::kCuda, {index}};
}

std::string DeviceChoice::text() const {
  if (kind != Kind::kCuda) return kind == Kind::kCpu ? "cpu" : "auto";
  return indices.empty() ? "cuda" : fmt::format("cuda:{}", fmt::join(indices, ","));
}

std::vector<int> DeviceChoice::gpus() const {
  if (kind == Kind::kCpu) return {};
  if (kind == Kind::kAuto && !(kAutoTakesGpu && has_nvidia_gpu() && find_gpus().count > 0))
    return {};
  const Gpus& found = find_gpus();
  if (found.count == 0)
    throw Error(fmt::format("--device {}: {}; {}", text(), found.cause, found.fix));
  if (indices.empty()) {
    std::vector<int> all(found.count);
    std::iota(all.begin(), all.end(), 0);
    return all;
  }
  if (std::ranges::max(indices) < found.count) return indices;
  throw Error(fmt::format("--device {}: there is no such GPU; the last one is cuda:{}", text(),
                          found.count - 1));
}

Device DeviceChoice::device() const {
  const std::vector<int> chosen = gpus();
  if (indices.size() > 1) {
    throw Error(fmt::format("--device {}: this command uses one GPU; use --device cuda:{}", text(),
                            chosen[0]));
  }
  return chosen.empty() ? Device() : Device{Device::Kind::kCuda, chosen[0]};
}

DeviceChoice DeviceChoice::for_rank(int rank, int ranks) const {
  const std::vector<int> chosen = gpus();
  // Slurm may show each rank only its own.
  if (chosen.size() <= 1) return *this;
  if (std::ssize(chosen) >= ranks) return {Kind::kCuda, {chosen[rank]}};
  throw Error(fmt::format("this host has {} ranks for {}", ranks, count_of(chosen.size(), "GPU")),
              "start one rank for each GPU");
}

}  // namespace tabiya::leela
