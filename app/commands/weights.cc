// The commands that work on net files field by field.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tabiya/app/training/settings.h"
#include "tabiya/engine/io/temporary.h"
#include "tabiya/leela/netfile/stored_net.h"
#include "tabiya/leela/netfile/weights_file.h"
#include "tabiya/leela/util/plural.h"

namespace tabiya::app {
namespace {

using leela::StoredNet;

/// A command that writes a net.
struct NetCommand : Command {
  Output file{*this, "--output", "FILE", "The new net: .pb.gz or .pb", kRequired};
  Choice encoding{*this, "--encoding",
                  choice("NAME", {StoredNet::kEncodings.begin(), StoredNet::kEncodings.end()}),
                  "LINEAR16 (default), or for lc0 0.33 on: FLOAT16, BFLOAT16, FLOAT32"};
  Overwrite overwrite{*this};

  /// Call it first, since nets take a while to read.
  void claim() const {
    if (!leela::names_a_message(*file))
      throw UsageError("--output: only `weights convert` writes a .safetensors or text");
    file.claim();
  }

  Report write(const StoredNet& net) {
    const std::string name = encoding.value_or("LINEAR16");
    StoredNet::Saved saved;
    outputs().write(*file,
                    [&](const std::filesystem::path& path) { saved = net.save(path, name, {}); });
    if (saved.warning) warn(without_temporaries(*saved.warning));
    Report report = {fmt::format("Wrote {} as {}\n", *file, name),
                     {{"output", *file}, {"encoding", name}}};
    return report.append(min_version_report(saved.min_version));
  }
};

std::vector<float> parse_factors(const std::string& list) {
  std::vector<float> factors;
  for (const std::string& item : split_list(list))
    factors.push_back(static_cast<float>(number("", -1e6, 1e6).parse(item)));
  return factors;
}

struct Average : NetCommand {
  Flag nets{*this, "NET", "NET", "The nets; the first one also supplies the header", kRequiredList};
  Value<std::vector<float>> given_factors{
      *this,
      "--factors",
      {"LIST", parse_factors},
      "A factor for each net, with commas between (default: equal shares)"};

  Report run() override {
    const std::vector<std::string>& files = nets.given;
    const size_t count = files.size();
    const std::vector<float> factors =
        given_factors.value_or(std::vector(count, 1 / static_cast<float>(count)));
    if (factors.size() != count) {
      throw UsageError(
          fmt::format("--factors: got {} for {}", leela::count_of(factors.size(), "number"),
                      leela::count_of(count, "net")),
          "write them as in 0.9,0.1");
    }
    if (const float sum = std::reduce(factors.begin(), factors.end()); std::abs(sum - 1) > 1e-4) {
      warn(fmt::format("the factors sum to {:g}, so the result is not an average", sum));
    }
    claim();
    StoredNet sum(files[0]);
    sum.mix(factors[0], sum, 0);
    for (size_t i = 1; i < files.size(); ++i) sum.mix(1, StoredNet(files[i]), factors[i]);
    return write(sum);
  }
};

struct Graft : NetCommand {
  Text base{*this, "NET", "NET", "The net into which the parts go", kRequired};
  Text from{*this, "--from", "NET", "The net from which the parts come", kRequired};
  Flag fields{*this,
              "--field",
              "FIELD",
              "A part, as in encoder[3] or value_heads.winner; repeatable",
              {.required = true, .count = Count::kRepeated}};
  Switch allow_unplayable{*this, "--allow-unplayable",
                          "Write it even if a backend of lc0 would misplay it"};

  Report run() override {
    claim();
    const StoredNet donor(*from);
    StoredNet net(*base);
    for (const std::string& field : fields.given) net.graft(donor, field);
    warn(leela::check_graft(StoredNet(*base), net, allow_unplayable));
    return write(net);
  }
};

struct Convert : NetCommand {
  Text input{*this, "NET", "NET", "The net", kRequired};

  Report run() override {
    if (leela::is_safetensors(*input)) {
      throw UsageError("a .safetensors does not say what its model is, so it needs a config",
                       "use `tabiya init --weights` and then `tabiya export`");
    }
    file.claim();
    if (leela::names_a_message(*file)) return write(StoredNet(*input));
    if (encoding) throw UsageError("--encoding has no effect on a .safetensors or text");
    const leela::Net net = read_net(*input);
    write_weights(*this, *file, net);
    return {fmt::format("Wrote {}\n", *file), {{"output", *file}}};
  }
};

struct Diff : Command {
  Flag nets{*this, "NET", "NET", "One net or two", kRequiredList};

  Report run() override {
    if (nets.given.size() > 2) throw UsageError("`weights diff` takes one net or two");
    const StoredNet net(nets.given[0]);
    std::optional<StoredNet> other;
    if (nets.given.size() == 2) other.emplace(nets.given[1]);
    Report report = {fmt::format("{:<44}{:>10}{:>13}{:>13}{:>13}\n", "layer", "values", "mean",
                                 "rms", "largest"),
                     {{"largest", 0.0}, {"layers", Json::object()}}};
    for (const auto& [layer, values, mean, rms, largest] :
         leela::layer_statistics(net, other ? &*other : nullptr)) {
      report.text += fmt::format("{:<44}{:>10}{:>13.4g}{:>13.4g}{:>13.4g}\n", layer, values, mean,
                                 rms, largest);
      report.json["layers"][layer] = {
          {"values", values}, {"mean", mean}, {"rms", rms}, {"largest", largest}};
      report.json["largest"] = std::max(report.json["largest"].get<double>(), largest);
    }
    if (!other) return report;
    const std::vector<std::string> lines = net.mismatches(*other);
    for (const std::string& line : lines) report.text += line + '\n';
    report.json["mismatches"] = lines;
    return report;
  }
};

}  // namespace

CommandInfo weights_average_command() {
  return {"weights average", "Average nets of one model, or take a weighted sum",
          "tabiya weights average old.pb.gz new.pb.gz --factors 0.9,0.1 --output mean.pb.gz",
          create<Average>};
}

CommandInfo weights_graft_command() {
  return {"weights graft", "Put heads, blocks or layers of one net into another",
          "tabiya weights graft a.pb.gz --from b.pb.gz --field policy_heads --output c.pb.gz",
          create<Graft>};
}

CommandInfo weights_convert_command() {
  return {"weights convert", "Write a net in another encoding, or as text or a .safetensors",
          "tabiya weights convert net.pb.gz --encoding FLOAT16 --output half.pb.gz",
          create<Convert>};
}

CommandInfo weights_diff_command() {
  return {"weights diff",
          "Compare two nets layer by layer, or show how large one net's weights are",
          "tabiya weights diff a.pb.gz b.pb.gz", create<Diff>};
}

}  // namespace tabiya::app
