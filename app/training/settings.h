#pragma once

// The flags that come with --config, and what they lead to.

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/train/devices.h"

namespace tabiya::app {

/// A net file holds its step in 32 bits.
inline constexpr int64_t kMaxStep = 0xffffffff;

struct DeviceFlags {
  Command& command;
  Value<leela::DeviceChoice> device{
      command,
      "--device",
      {"DEVICE", leela::DeviceChoice::parse},
      std::string("auto, cpu, cuda, cuda:N or cuda:N,M (default: auto, ") +
          (leela::kAutoTakesGpu ? "a GPU if there is one)" : "which is the CPU)")};
  Switch strict_f32{command, "--strict-f32",
                    "Turn TF32 off on a GPU, so that f32 is as exact as on a CPU"};

  leela::DeviceChoice choice() const { return device.value_or(leela::DeviceChoice()); }
  /// Returns the first device, ready to use.
  Device open() const;
  /// Without --device, takes the config's `gpu`, or says that there is no such GPU. Returns open().
  Device follow(const leela::Config& config);
  /// Says which device, threads and type will compute a model that asks for `wanted`, and returns
  /// that type. It also mentions a GPU that stays idle although the user did not ask for the CPU.
  DType announce(DType wanted) const;
};

struct MachineFlags {
  Command& command;
  Integer given_seed{command, "--seed", integer(0), "The random seed (default: 42)"};
  Integer threads{command, "--threads", integer(1, 1024),
                  "Threads to compute on (default: all usable cores)"};
  DeviceFlags devices{command};

  uint64_t seed() const { return given_seed.value_or(42); }
  /// Sizes the engine's thread pool, and returns the device.
  Device apply() const;
};

struct ConfigFlags {
  Command& command;
  Text file{command, "--config", "FILE", "The run's config: textproto or YAML", alias("--cfg")};
  Flag set{command, "--set", "PATH=VALUE", "Change a field of the config; repeatable", kRepeatable};
  Text data{command, "--data", "DIR", "The folder of games; it replaces the config's"};
  Integer batch_size{command, "--batch-size", integer(1, 1 << 20),
                     "Positions in a batch; it replaces the config's"};
  Choice encoding{command, "--encoding", encoding_name(),
                  "The config's encoding, as in windows-1251 (default: Unicode or Windows-1252)"};

  std::optional<Number> learning_rate;  ///< Only the commands that make a run have it.

  leela::ConfigOverrides overrides() const;
  /// Returns the file's config with the overrides, and shows its warnings.
  leela::Config read(leela::ModelSection model = leela::ModelSection::kRequired) const;
  /// Returns the overriding flags as they were given, for the commands that errors suggest.
  std::string shell_text() const {
    return set.shell_text() + data.shell_text() + batch_size.shell_text() + encoding.shell_text() +
           (learning_rate ? learning_rate->shell_text() : "");
  }
};

/// A command that takes a config and computes.
struct ConfigCommand : Command {
  ConfigFlags config_flags{*this};
  MachineFlags machine{*this};

  /// Returns the rules of a flag for a batch file, which replaces the config's games.
  Rules instead_of_games() { return excludes(config_flags.data, config_flags.batch_size); }
  /// Returns the rules of a flag for a net, which replaces the config.
  Rules instead_of_config() {
    return excludes(config_flags.file, config_flags.set, config_flags.encoding, machine.given_seed);
  }
};

/// Loads a net, and shows its warnings.
leela::Net read_net(const std::string& file);
/// Writes a weights file, and shows its warnings. With a run's ledger, it may replace that run's
/// file.
void write_weights(Command& command, const std::string& file, const leela::Net& net,
                   leela::RunLedger* run = nullptr);
/// Tells which lc0 reads the net that a command has written.
Report min_version_report(const leela::Lc0Version& version);

/// Warns, once for each kind, if a large matmul or a convolution has taken a GPU's slow path.
void warn_of_fallbacks(Device device);
/// Gives the count of a GPU's slow calls. It is empty for the CPU, and has no text for a count of
/// 0.
Report fallback_report(Device device);

}  // namespace tabiya::app
