#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>
#include <utility>

#include "tabiya/app/training/settings.h"
#include "tabiya/leela/checkpoint/leaves.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/run/changes.h"
#include "tabiya/leela/run/export.h"

namespace tabiya::app {
namespace {

/// The config's model with its latest checkpoint, or as it would start if there is none.
leela::Net net_of(const leela::Config& config) {
  leela::Net net{.model = config.model, .parameters = leela::parameter_outline(config.model)};
  const std::string& folder = config.training.checkpoint_path;
  if (folder.empty()) {
    warn("the config names no checkpoint folder; this is the model that a new run would have");
    return net;
  }
  LogListener listener;
  auto latest =
      leela::load_latest_checkpoint(folder, leela::CheckpointParts::kParameters, listener);
  if (!latest) {
    warn(fmt::format("{} has no checkpoint; this is the model that a new run would have", folder));
    return net;
  }
  for (const std::string& difference : leela::model_changes(config, *latest)) {
    warn("the checkpoint does not fit the config's model: " + difference);
  }
  net.parameters = std::move(latest->state.parameters);
  net.step = latest->state.step;
  return net;
}

/// Block 2 comes before block 10.
std::vector<std::string> sorted_paths(const NamedTensors& parameters) {
  std::vector<std::string> paths;
  for (const auto& entry : parameters) paths.push_back(entry.first);
  std::ranges::sort(paths, [](const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
  });
  return paths;
}

std::string summary_of(const leela::Net& net) {
  const leela::ModelSpec& model = net.model;
  std::string heads;
  for (const auto& head : model.policy_heads) heads += " policy/" + head.name;
  for (const auto& head : model.value_heads) heads += " value/" + head.name;
  for (const auto& head : model.movesleft_heads) heads += " movesleft/" + head.name;
  return fmt::format(
      "step        {}\nparameters  {}\nblocks      {}\nwidth       {}\noutputs    {}\n", net.step,
      count_parameters(net.parameters), model.depth(), model.width(), heads);
}

/// Formats a tensor's values, or only the first and last few if it has many.
std::string values_text(const Tensor& tensor) {
  constexpr size_t kAtEachEnd = 3;
  const std::vector<double> values = tensor.to_vector<double>();
  if (tensor.rank() == 0) return fmt::format("{}", values[0]);
  if (values.size() <= 2 * kAtEachEnd) return fmt::format("[{:g}]", fmt::join(values, ", "));
  return fmt::format("[{:g}, ..., {:g}]", fmt::join(std::span(values).first(kAtEachEnd), ", "),
                     fmt::join(std::span(values).last(kAtEachEnd), ", "));
}

Report describe_state(const leela::Config& config, bool with_values) {
  leela::require_checkpoint(config);
  LogListener listener;
  const leela::Checkpoint latest =
      leela::load_latest_checkpoint(config.training.checkpoint_path, leela::CheckpointParts::kAll,
                                    listener)
          .value();
  std::string text;
  Json leaves = Json::object();
  for (const leela::StateLeaf& leaf : leela::leaves_of(latest)) {
    const std::string line =
        describe(leaf.value) + (with_values ? " = " + values_text(leaf.value) : "");
    text += fmt::format("{}: {}\n", leaf.name, line);
    leaves.push_back({leaf.name, line});
  }
  return {text, {{"state", std::move(leaves)}}};
}

struct Describe : ConfigCommand {
  Text net_file{*this, "--net", "NET", "A net, in place of --config", instead_of_config()};
  Switch shapes{*this, "--shapes", "Also list each parameter's path and shape"};
  Switch weight_paths{*this, "--weight-paths",
                      "Print only the parameters' paths, which selectors match"};
  Switch state{*this, "--state", "Also list the checkpoint's leaves, which migration rules name",
               needs(config_flags.file)};
  Switch values{*this, "--values", "Like --state, with each leaf's first and last values",
                needs(config_flags.file)};
  Switch model_config{*this, "--print-model-config", "Print only a config's model section",
                      excludes(shapes, weight_paths, state, values)};

  Describe() { hide({&config_flags.data, &config_flags.batch_size}); }
  Report run() override;
};

Report Describe::run() {
  if (!config_flags.file && !net_file) throw UsageError("--config or --net is required");
  machine.apply();
  const leela::Config config = net_file ? leela::Config() : config_flags.read();
  if (is_upstream) leela::require_checkpoint(config);
  const leela::Net net = net_file ? read_net(*net_file) : net_of(config);

  Report report{.text = summary_of(net),
                .json = {{"step", net.step}, {"parameters", count_parameters(net.parameters)}}};
  if (weight_paths) {
    const std::vector<std::string> paths = sorted_paths(net.parameters);
    report.text = fmt::format("{}\n", fmt::join(paths, "\n"));
    report.json.push_back({"weight_paths", paths});
  }
  if (state || values) report.append(describe_state(config, values));
  if (shapes) {
    for (const std::string& path : sorted_paths(net.parameters)) {
      const Shape& shape = net.parameters.at(path).shape();
      report.text += fmt::format("{} {}\n", path, tabiya::to_string(shape));
      report.json["shapes"][path] = Json::array_t(shape.begin(), shape.end());
    }
  }
  if (model_config) {
    report.text = leela::model_config_text(net.model);
    report.json.push_back({"model_config", report.text});
  }
  return report;
}

}  // namespace

CommandInfo describe_command() {
  return {"describe", "Show the step and size of a net or of a run's latest checkpoint",
          "tabiya describe --net net.pb.gz --print-model-config", create<Describe>};
}

}  // namespace tabiya::app
