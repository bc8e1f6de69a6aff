#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/native/bindings.h"
#include "python/native/lines.h"
#include "tabiya/chess/error.h"
#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/leela/infer/evaluation.h"
#include "tabiya/leela/netfile/stored_net.h"
#include "tabiya/leela/run/outputs.h"
#include "tabiya/leela/util/text.h"

namespace tabiya::python {
namespace {

using leela::OutputOwner;
using leela::StoredNet;
using Path = std::filesystem::path;

void bind_outputs(nb::module_& module) {
  nb::class_<OutputOwner>(module, "OutputOwner")
      .def(
          "__init__",
          [](OutputOwner* self, bool overwrite) {
            new (self) OutputOwner(overwrite ? OutputOwner::Existing::kOverwrite
                                             : OutputOwner::Existing::kRefuse);
          },
          nb::arg("overwrite"))
      .def("add_input", &OutputOwner::add_input)
      .def("claim", [](OutputOwner& outputs, const Path& file) { outputs.claim(file); });
}

void bind_stored_net(nb::module_& module) {
  nb::class_<StoredNet>(module, "StoredNet")
      .def_static("load",
                  [](const Path& path) { return unlocked([&] { return StoredNet(path); }); })
      .def("__init__",
           [](StoredNet* self, const std::string& name, const nb::bytes& message) {
             new (self) StoredNet(name, view_of(message));
           })
      .def("message", [](const StoredNet& net) { return bytes_of(net.message()); })
      .def("values",
           [](const StoredNet& net, const std::string& layer) {
             const std::vector<float> values = net.values(layer);
             return array_of(Tensor::from(values, {std::ssize(values)}));
           })
      .def("mix", [](StoredNet& net, float own, const StoredNet& other,
                     float factor) { unlocked([&] { net.mix(own, other, factor); }); })
      .def("save", [](const StoredNet& net, const OutputOwner& outputs, const Path& path,
                      const std::string& encoding, bool only_wide_layers) {
        unlocked([&] {
          outputs.write(path,
                        [&](const Path& file) { net.save(file, encoding, {only_wide_layers}); });
        });
      });
}

/// Returns for each line: q, d, the plies left and the policy.
nb::list evaluate(const leela::Predictor& predictor, const std::vector<Line>& lines) {
  std::vector<chess::History> games;
  games.reserve(lines.size());
  for (const Line& line : lines) games.push_back(game_of(line));
  const std::vector<leela::Evaluation> evaluations =
      unlocked([&] { return leela::evaluate(predictor, games); });
  nb::list results;
  for (size_t i = 0; i < games.size(); ++i) {
    const auto& [value, moves_left, choices] = evaluations[i];
    const nb::dict policy;
    for (const leela::Evaluation::Choice& choice : choices) {
      policy[chess::to_standard_uci(choice.move, games[i].current()).c_str()] = choice.p;
    }
    results.append(nb::make_tuple(value ? std::optional(value->q) : std::nullopt,
                                  value ? std::optional(value->d) : std::nullopt, moves_left,
                                  policy));
  }
  return results;
}

/// Returns the predictor and the warnings about its net.
nb::tuple load_predictor(const Path& path, std::optional<int> gpu, bool is_exact) {
  const leela::LoadedNet loaded = unlocked([&] { return leela::load_net(path); });
  nb::list warnings;
  for (const std::string& line : loaded.warnings) warnings.append(text_of(line));
  const leela::PredictorOptions options = {
      .device = device_of(gpu),
      .precision = is_exact ? leela::Precision::kF32 : leela::Precision::kAuto};
  return nb::make_tuple(
      unlocked([&] { return leela::Predictor(loaded.net.model, loaded.net.parameters, options); }),
      warnings);
}

}  // namespace

chess::History game_of(const Line& line) {
  try {
    chess::History game(chess::parse_fen(leela::decode_text(line.first)));
    for (const std::string& move : line.second) game.play(chess::parse_uci(move, game.current()));
    return game;
  } catch (const chess::Error& error) {
    throw std::invalid_argument(text_of(error.what()).c_str());
  }
}

void bind_nets(nb::module_& module) {
  bind_outputs(module);
  bind_stored_net(module);
  nb::class_<leela::Predictor>(module, "Predictor")
      .def_static("load", load_predictor)
      .def("evaluate", evaluate);
}

}  // namespace tabiya::python
