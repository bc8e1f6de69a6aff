#include "tabiya/app/training/devices.h"

#include <fmt/core.h>

#include <charconv>
#include <optional>
#include <string_view>

#include "tabiya/app/cli/terminal.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/train/trainer.h"

namespace tabiya::app {
namespace {

/// Whether `auto` takes a usable GPU. Turn it on once the CUDA backend has passed its checks on
/// one; docs/gpu.md lists the pages to change then.
constexpr bool kAutoTakesGpu = false;

std::string device_text(const Arguments& arguments) {
  return arguments.text("--device").value_or("auto");
}

/// Of "cuda" or "cuda:N".
int gpu_index(const std::string& text) {
  constexpr std::string_view kPrefix = "cuda:";
  if (text == "cuda") return 0;
  if (text.starts_with(kPrefix)) {
    const std::string_view digits = std::string_view(text).substr(kPrefix.size());
    int index = 0;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), index);
    if (error == std::errc{} && index >= 0) {
      if (end == digits.end()) return index;
      if (*end == ',') {
        throw Error(
            fmt::format("--device {}: a run uses one GPU; use --device cuda:{}", text, index));
      }
    }
  }
  throw UsageError(fmt::format("--device: \"{}\" is not auto, cpu, cuda or cuda:N", text));
}

Device named_device(const std::string& text) {
  if (text == "cpu") return {};
  if (text == "auto") {
    const bool takes_gpu = kAutoTakesGpu && has_nvidia_gpu() && find_gpus().count > 0;
    return {takes_gpu ? Device::Kind::kCuda : Device::Kind::kCpu};
  }
  const int index = gpu_index(text);
  const Gpus& gpus = find_gpus();
  if (gpus.count == 0) throw Error(fmt::format("--device {}: {}; {}", text, gpus.cause, gpus.fix));
  if (index >= gpus.count) {
    throw Error(fmt::format("--device {}: there is no such GPU; the last one is cuda:{}", text,
                            gpus.count - 1));
  }
  return {Device::Kind::kCuda, index};
}

void mention_idle_gpus(const std::string& text, Device device) {
  if (device.kind == Device::Kind::kCuda) {
    if (text.find(':') != std::string::npos || find_gpus().count == 1) return;
    log(fmt::format("a run uses one GPU of the {}; --device cuda:N chooses which",
                    find_gpus().count));
  } else if (text == "auto" && has_nvidia_gpu()) {
    const Gpus& gpus = find_gpus();
    if (gpus.count == 0) {
      warn(fmt::format("this machine's GPU cannot be used: {}\n  fix: {}", gpus.cause, gpus.fix));
    } else {
      log("this machine has a GPU, which --device cuda uses; that backend has not yet been tried "
          "on one");
    }
  }
}

}  // namespace

Flags device_flags() {
  return {{"--device", "DEVICE",
           fmt::format("auto, cpu, cuda or cuda:N (default: auto, {})",
                       kAutoTakesGpu ? "a GPU if there is one" : "which is the CPU")},
          {"--strict-f32", "", "Multiply f32 in full on a GPU, as a CPU does, and not in TF32"}};
}

Device choose_device(const Arguments& arguments) {
  const Device device = named_device(device_text(arguments));
  if (device.kind != Device::Kind::kCpu) set_strict_f32(device, arguments.has("--strict-f32"));
  return device;
}

Device follow_gpu(const leela::Config& config, Arguments& arguments) {
  if (config.gpu.empty() || arguments.has("--device")) return choose_device(arguments);
  const bool is_any = config.gpu == "all";
  if (has_nvidia_gpu() && (is_any ? 0 : std::stoi(config.gpu)) < find_gpus().count) {
    arguments.set("--device", {is_any ? "cuda" : "cuda:" + config.gpu});
  } else {
    log(fmt::format("{} has gpu: {}, but this machine has no such GPU to use, so the CPU trains",
                    config.source, config.gpu));
  }
  return choose_device(arguments);
}

DType announce_compute(const Arguments& arguments, DType wanted) {
  const Device device = choose_device(arguments);
  const DType used = leela::effective_dtype(wanted, device);
  std::string line = fmt::format("computing in {} on {}", name_of(used), describe(device));
  if (device.kind == Device::Kind::kCpu) {
    line += fmt::format(" with {} thread{}", thread_count(), thread_count() == 1 ? "" : "s");
  } else if (used == DType::kF32) {
    line += arguments.has("--strict-f32") ? " with strict products" : " with TF32 products allowed";
  }
  if (used != wanted) line += fmt::format("; it has no faster way to multiply {}", name_of(wanted));
  log(line);
  mention_idle_gpus(device_text(arguments), device);
  return used;
}

void warn_of_slow_products(Device device) {
  static bool warned = false;
  if (warned || slow_products_of(device).large == 0) return;
  warned = true;
  warn(
      "cuBLASLt has no algorithm for a large product of this model, so it takes a much slower "
      "kernel\n"
      "  fix: make the model's sizes multiples of 8, or try another compute_dtype");
}

}  // namespace tabiya::app
