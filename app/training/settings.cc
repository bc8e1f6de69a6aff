#include "tabiya/app/training/settings.h"

#include <fmt/core.h>

#include <utility>

#include "tabiya/engine/backends/fallbacks.h"
#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/model/compute_type.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/plural.h"
#include "tabiya/leela/util/shell.h"

namespace tabiya::app {
namespace {

void mention_idle_gpus(const leela::DeviceChoice& choice, Device device) {
  if (device.kind == Device::Kind::kCuda) {
    if (!choice.indices.empty() || find_gpus().count == 1) return;
    log(fmt::format("this uses one GPU of the {}; --device cuda:N chooses which",
                    find_gpus().count));
  } else if (choice.kind == leela::DeviceChoice::Kind::kAuto && has_nvidia_gpu()) {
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

Device DeviceFlags::open() const {
  const Device first = choice().device();
  if (first.kind != Device::Kind::kCpu) set_strict_f32(first, strict_f32);
  return first;
}

Device DeviceFlags::follow(const leela::Config& config) {
  if (config.gpu.empty() || device) return open();
  if (const auto gpus = leela::DeviceChoice::from_config(config)) {
    device.emplace(*gpus);
  } else {
    log(fmt::format("{} has gpu: {}, but this machine has no such GPU to use, so the CPU trains",
                    config.source, config.gpu));
  }
  return open();
}

DType DeviceFlags::announce(DType wanted) const {
  const Device first = open();
  const DType used = leela::effective_dtype(wanted, first);
  std::string line = fmt::format("computing in {} on {}", name_of(used), describe(first));
  if (first.kind == Device::Kind::kCpu) {
    line += " with " + leela::count_of(thread_count(), "thread");
  } else if (used == DType::kF32) {
    line += strict_f32 ? " with strict f32 matmuls" : " with TF32 matmuls allowed";
  }
  if (leela::uses_integer_matmuls(used, first)) {
    line += "; it has no bf16 instructions, so matmuls take 16-bit integers";
  }
  if (used != wanted) line += fmt::format("; it has no faster way to multiply {}", name_of(wanted));
  log(line);
  mention_idle_gpus(choice(), first);
  return used;
}

Device MachineFlags::apply() const {
  if (threads) set_thread_count(static_cast<int>(*threads));
  return devices.open();
}

leela::ConfigOverrides ConfigFlags::overrides() const {
  for (const std::string& assignment : set.given) {
    if (assignment.find('=') != std::string::npos) continue;
    throw UsageError(fmt::format("--set: \"{}\" is not PATH=VALUE", assignment),
                     "write it as in --set model.defaults.compute_dtype=BF16");
  }
  if (data && leela::has_pgn_ending(*data) && !std::filesystem::is_directory(*data)) {
    throw UsageError(
        *data + ": is a PGN file, and --data is a folder of lc0's games",
        fmt::format("convert it with `tabiya data from-pgn {0} --output DIR`; `tabiya eval`, "
                    "`train --from` and `train --preset` also take --pgn {0}",
                    leela::shell_word(*data)));
  }
  return {.assignments = set.given,
          .data_directory = data,
          .batch_size = batch_size,
          .encoding = encoding.value_or(""),
          .learning_rate = learning_rate && *learning_rate
                               ? std::optional(static_cast<float>(**learning_rate))
                               : std::nullopt};
}

leela::Config ConfigFlags::read(leela::ModelSection model) const {
  if (!file) throw UsageError("--config is required");
  leela::Config config = leela::load_config(*file, overrides(), model);
  command.outputs().add_inputs(config);
  warn(config.warnings);
  return config;
}

leela::Net read_net(const std::string& file) {
  leela::LoadedNet loaded = leela::load_net(file);
  warn(loaded.warnings);
  return std::move(loaded.net);
}

void write_weights(Command& command, const std::string& file, const leela::Net& net,
                   leela::RunLedger* run) {
  command.outputs().write(file, [&](const auto& path) { leela::save_weights(path, net); }, run);
  warn(leela::net_warnings(file, net));
}

Report min_version_report(const leela::Lc0Version& version) {
  const std::string text = leela::version_text(version);
  return {fmt::format("It needs lc0 {} or later\n", text), {{"min_version", text}}};
}

void warn_of_fallbacks(Device device) {
  static bool warned_of_matmuls = false;
  static bool warned_of_convolutions = false;
  const Fallbacks fallbacks = fallbacks_of(device);
  if (fallbacks.large_matmuls > 0 && !std::exchange(warned_of_matmuls, true)) {
    warn(
        "cuBLASLt has no algorithm for a large matmul of this model, so it takes a much slower "
        "kernel\n"
        "  fix: make the model's sizes multiples of 8, or try another compute_dtype");
  }
  if (fallbacks.convolutions > 0 && !std::exchange(warned_of_convolutions, true)) {
    warn(fmt::format(
        "convolutions take a much slower route: {}\n"
        "  fix: check that all of cuDNN 9 for this version of CUDA is in LD_LIBRARY_PATH, or try "
        "another compute_dtype",
        fallbacks.convolution_cause));
  }
}

Report fallback_report(Device device) {
  if (device.kind == Device::Kind::kCpu) return {};
  const Fallbacks fallbacks = fallbacks_of(device);
  Report report = {.json = {{"fallbacks", fallbacks.total()}}};
  if (fallbacks.total() > 0) {
    report.text = fmt::format("Calls that took a slow route: {} matmuls and {} convolutions\n",
                              fallbacks.matmuls, fallbacks.convolutions);
  }
  return report;
}

}  // namespace tabiya::app
