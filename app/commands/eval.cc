#include <fmt/format.h>

#include <set>

#include "tabiya/app/cli/signals.h"
#include "tabiya/app/data/game_flags.h"
#include "tabiya/app/play/precision_flag.h"
#include "tabiya/app/training/settings.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/leela/tools/batch_dump.h"
#include "tabiya/leela/tools/scoring.h"
#include "tabiya/leela/util/endings.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

using leela::OnnxComparison;

std::string table_of(const leela::Scores& scores, const std::string& label) {
  std::string text =
      fmt::format("Means over {}{}\n{:<32}{:>10}{:>10}\n",
                  leela::count_of(scores.positions, "position"), label, "term", "loss", "accuracy");
  for (const auto& [key, loss] : scores.terms) {
    text += fmt::format("{:<32}{:>10.4f}", key, loss);
    if (scores.accuracies.contains(key)) {
      text += fmt::format("{:>9.1f}%", 100 * scores.accuracies.at(key));
    }
    text += '\n';
  }
  return text + fmt::format("{:<32}{:>10.4f}\n", "weighted sum", scores.loss);
}

/// Puts each net in a column, with a dash where it lacks the head for a term.
std::string comparison_of(const std::vector<std::string>& nets,
                          const std::vector<leela::Scoring>& results) {
  std::string text = fmt::format("Means over {}{}\n",
                                 leela::count_of(results.front().scores.positions, "position"),
                                 results.front().games.text);
  std::set<std::string> terms;
  std::string heading = fmt::format("\n{:<32}", "loss and accuracy");
  for (size_t i = 0; i < nets.size(); ++i) {
    text += fmt::format("net {}: {}\n", i + 1, nets[i]);
    heading += fmt::format("{:>10}{:8}", fmt::format("net {}", i + 1), "");
    for (const auto& [term, loss] : results[i].scores.terms) terms.insert(term);
  }
  text += heading + '\n';
  for (const std::string& term : terms) {
    text += fmt::format("{:<32}", term);
    for (const leela::Scoring& result : results) {
      const auto& losses = result.scores.terms;
      const auto& accuracies = result.scores.accuracies;
      text += fmt::format(
          "{:>10}{:>8}", losses.contains(term) ? fmt::format("{:.4f}", losses.at(term)) : "-",
          accuracies.contains(term) ? fmt::format("{:.1f}%", 100 * accuracies.at(term)) : "");
    }
    text += '\n';
  }
  return text;
}

Json json_of(const leela::Scoring& result, Device device) {
  return {{"step", result.step},
          {"positions", result.scores.positions},
          {"dtype", result.dtype},
          {"device", describe(device)},
          {"loss", result.scores.loss},
          {"unweighted_losses", result.scores.terms},
          {"accuracies", result.scores.accuracies}};
}

Report histogram_report(const char* title, const std::map<int, int64_t>& counts) {
  std::string text = fmt::format("  {} difference\n", title);
  Json json = Json::object();
  for (const auto& [exponent, count] : counts) {
    const std::string label = exponent == OnnxComparison::kEqual ? "0"
                              : exponent == OnnxComparison::kNotFinite
                                  ? "not finite"
                                  : fmt::format("2^{}", exponent);
    text += fmt::format("    {:<12}{:>12}\n", label, count);
    json.push_back({label, count});
  }
  return {text, {{title, json}}};
}

Report onnx_report(const OnnxComparison& comparison, const std::string& file) {
  std::string text;
  Json heads = Json::object();
  for (const auto& [name, differences] : comparison.heads()) {
    const auto& [position, index, ours, theirs, difference] = differences.worst;
    Report head = {.text = fmt::format("\n{} against {}\n", name, file)};
    head.append(histogram_report("absolute", differences.absolute));
    head.append(histogram_report("relative", differences.relative));
    head.append(
        {fmt::format("  worst: {:.3g}, at position {}, index {}: {:.7g} here, {:.7g} in ONNX\n",
                     difference, position, index, ours, theirs),
         {{"worst", Json{{"difference", difference},
                         {"position", position},
                         {"index", index},
                         {"ours", ours},
                         {"onnx", theirs}}}}});
    text += head.text;
    heads.push_back({name, head.json});
  }
  return {text, {{"onnx", heads}}};
}

struct Eval : ConfigCommand {
  Flag nets{*this, "--net", "NET", "A net in place of --config, or several to compare",
            instead_of_config()};
  Text weights{*this, "--weights", "FILE", "With --config: these weights, not the checkpoint's",
               needs(config_flags.file)};
  Text batches{*this, "--batches", "FILE", "Measure on these batches, in place of games",
               instead_of_games()};
  Flag pgn{*this,
           "--pgn",
           "PATH",
           "Measure on the games of these PGN files or folders",
           {.count = Count::kList, .excludes = {&config_flags.data, &batches}}};
  PgnFlags filters{*this};
  Integer max_positions{*this, "--max-positions", integer(1),
                        "Stop after the first N positions (default: all)"};
  PrecisionFlag precision{*this, leela::Precision::kF32};
  Output output{*this, "--output", "FILE", "Write the first batch's outputs as a .safetensors"};
  Output gradients{*this, "--gradients", "FILE",
                   "Write the first batch's gradients as a .safetensors"};
  Integer samples{*this, "--num-samples", integer(1),
                  "Measure N batches as training would draw them"};
  Overwrite overwrite{*this};
  Switch dump_stdout{*this, "--dump-stdout", "Print each batch's inputs, outputs and losses",
                     excludes(json)};
  Output dump_file{*this, "--dump-file", "FILE",
                   "Write each batch's inputs, outputs and losses to a file"};
  Output dump_json{*this, "--dump-json", "FILE", "Add an entry for each batch to a JSON file"};
  Text onnx_model{*this, "--onnx-model", "FILE",
                  "Also run this ONNX model, and compare its outputs"};
  Switch keeps_logits{*this, "--no-softmax-jax-wdl",
                      "Dump and compare the value heads' logits, and not their probabilities"};

  Eval() {
    nets.rules.count = Count::kList;
    precision.help += "; without it, a config's compute_dtype holds";
    for (Flag* flag : filters.all()) flag->rules.needs = {&pgn};
  }

  Report run() override;
  Report measure(leela::ScoringOptions options);
  Report compare(leela::ScoringOptions options);
  leela::Config read_config();
  void write_first_batch(const leela::Evaluator& evaluator, const leela::Batch& batch);
};

/// Here --data is what to evaluate on, so it must not hide the folder that the config trains on.
leela::Config Eval::read_config() {
  if (!config_flags.data) return config_flags.read();
  try {
    leela::Config config = leela::load_config(
        *config_flags.file,
        {.assignments = config_flags.set.given, .encoding = config_flags.encoding.value_or("")});
    outputs().add_inputs(config);
    warn(config.warnings);
    return config;
  } catch (const Error&) {
    return config_flags.read();  // The config may leave its folder to the flag.
  }
}

void Eval::write_first_batch(const leela::Evaluator& evaluator, const leela::Batch& batch) {
  if (output) {
    NamedTensors tensors = evaluator.outputs(batch);
    if (!nets.given.empty())
      std::erase_if(tensors, [](const auto& entry) { return entry.first.starts_with("loss/"); });
    save_safetensors(outputs().stage(*output), tensors);
  }
  if (gradients) save_safetensors(outputs().stage(*gradients), evaluator.gradients(batch));
}

Report Eval::run() {
  if (!config_flags.file && nets.given.empty()) throw UsageError("--config or --net is required");
  bool reads_outputs = false;
  for (const Flag* flag : std::initializer_list<const Flag*>{&output, &gradients, &dump_stdout,
                                                             &dump_file, &dump_json, &onnx_model}) {
    if (nets.given.size() > 1 && !flag->given.empty())
      throw UsageError(flag->name + " takes a single --net");
    reads_outputs |= !flag->given.empty();
  }
  for (const Output* file : {&output, &gradients}) {
    if (*file && !leela::has_ending(**file, ".safetensors"))
      throw UsageError(fmt::format("{}: {} does not end in .safetensors", file->name, **file));
    file->claim();
  }
  const leela::ConfigOverrides overrides = config_flags.overrides();
  leela::ScoringOptions options = {
      .weights = nets.given.empty() ? weights : std::optional(nets.given.front()),
      .data = overrides.data_directory,
      .batch_file = batches,
      .batch_size = overrides.batch_size,
      .samples = samples,
      .max_positions = max_positions.value_or(INT64_MAX),
      .seed = machine.seed(),
      .device = machine.apply(),
      .reads_outputs = reads_outputs};
  if (precision) options.precision = precision.get();
  if (nets.given.empty()) options.config = read_config();
  std::optional<Interruptible> interruptible;
  std::optional<leela::ConvertedPgn> converted;
  if (!pgn.given.empty()) {
    interruptible.emplace();  // So that the converted games are removed.
    converted.emplace(filters.spec(pgn, config_flags.encoding, machine.threads), listener,
                      conversion_progress());
    log(conversion_report(converted->counts()).text);
    options.data = converted->folder();
    options.data_name = fmt::format("{}", fmt::join(pgn.given, ", "));
  }
  return nets.given.size() > 1 ? compare(options) : measure(options);
}

Report Eval::compare(leela::ScoringOptions options) {
  for (const std::string& net : nets.given) leela::load_net(net);  // A bad one is refused first.
  ProgressLine line;
  options.on_batch = [&](const auto&, const auto&, const auto&, const leela::Scores& scores) {
    throw_if_interrupted();
    if (line.is_due())
      line.show(fmt::format("{}: {} positions so far", *options.weights, scores.positions));
  };
  std::vector<leela::Scoring> results;
  Json::array_t all;
  for (const std::string& net : nets.given) {
    options.weights = net;
    results.push_back(leela::score_weights(options, listener));
    all.emplace_back(Json{{"net", net}}).update(json_of(results.back(), options.device));
  }
  return {comparison_of(nets.given, results), {{"nets", all}}};
}

Report Eval::measure(leela::ScoringOptions options) {
  leela::DumpOptions dumps = {{}, dump_file, dump_json, onnx_model, keeps_logits};
  if (dump_stdout) {
    dumps.print = [](const std::string& text) {
      if (!print_result(text)) throw Error("cannot write to stdout");
    };
  }
  std::optional<leela::BatchDump> dump;
  options.on_start = [&](DType wanted) {
    dump.emplace(dumps, outputs(), listener);
    machine.devices.announce(wanted);
  };
  ProgressLine line;
  options.on_batch = [&](const leela::Evaluator& evaluator, const leela::ModelSpec& model,
                         const leela::Batch& batch, const leela::Scores& scores) {
    throw_if_interrupted();
    if (scores.positions == batch.size()) write_first_batch(evaluator, batch);
    dump->add(evaluator, model, batch);
    warn_of_fallbacks(options.device);
    if (line.is_due())
      line.show(fmt::format("{} positions so far  loss {:.4f}", scores.positions, scores.loss));
  };
  const leela::Scoring result = leela::score_weights(options, listener);
  dump->finish();
  outputs().commit();

  const leela::GamesLabel& games = result.games;
  Report report = {table_of(result.scores, games.text), json_of(result, options.device)};
  // For a lone net or a batch file, it is not known whether the games were held out.
  if (nets.given.empty() && !batches) {
    report.json["held_out"] = games.is_held_out;
    report.json["training_data"] = or_null(games.is_training_data);
  }
  if (dump->onnx()) report.append(onnx_report(*dump->onnx(), *onnx_model));
  return report;
}

}  // namespace

CommandInfo eval_command() {
  return {"eval", "Measure the losses and accuracies of nets or of a run's latest checkpoint",
          "tabiya eval --net net.pb.gz --data games", create<Eval>};
}

}  // namespace tabiya::app
