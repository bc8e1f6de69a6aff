#include <sstream>

#include "tabiya/app/cli/command.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/netfile/net_file.h"

namespace tabiya::app {
namespace {

/// Returns the model's config fields, without the enclosing `model {` and `}`.
std::string fields_of(const leela::ModelSpec& model) {
  std::istringstream lines(leela::model_config_text(model));
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  ")) text += line.substr(2) + '\n';
  }
  return text;
}

struct Leela2Jax : Command {
  Text input{*this, "NET", "NET", "The net", {.required = true}};
  Switch prints{*this, "--print-model-config", "Print the fields of a config's model section"};
  Output config_file{*this, "--output-model-config", "FILE", "Write them there"};
  Choice dtype{*this, "--compute-dtype", choice("TYPE", {"F32", "BF16", "F16"}),
               "Their compute_dtype (default: F32)"};
  Choice weights_dtype{*this, "--weights-dtype", choice("TYPE", {"F32"}), "Only F32"};
  Output net_file{*this, "--output-leela-verification", "FILE",
                  "Import the net, and export it there"};
  Text serialized{*this, "--output-serialized-jax", "FILE",
                  "Refused: use `tabiya weights convert`"};
  Overwrite overwrite{*this};

  Report run() override {
    if (serialized) {
      throw UsageError("--output-serialized-jax is not supported",
                       "use `tabiya weights convert NET --output FILE.safetensors`");
    }
    config_file.claim();
    net_file.claim();
    leela::LoadedNet loaded = leela::load_net(*input);
    warn(loaded.warnings);
    leela::Net& net = loaded.net;
    const std::string type = dtype.value_or("F32");
    net.model.compute_dtype = type == "BF16"  ? DType::kBF16
                              : type == "F16" ? DType::kF16
                                              : DType::kF32;
    net.min_version = loaded.min_version;
    net.license = loaded.license;
    const std::string text = fields_of(net.model);
    if (net_file)
      outputs().write(*net_file,
                      [&](const std::filesystem::path& file) { leela::save_net(file, net); });
    if (config_file) outputs().write(*config_file, text);
    return {prints ? text : "", {{"step", net.step}, {"model_config", text}}};
  }
};

}  // namespace

CommandInfo leela2jax_command() {
  return {"lc0-leela2jax", "Derive a net's model config, and write the net again",
          "lc0-leela2jax net.pb.gz --print-model-config", create<Leela2Jax>, /*is_upstream=*/true};
}

}  // namespace tabiya::app
