#pragma once

// Compares Precision::kAuto with f32 on positions of people's games.

#include <cmath>
#include <filesystem>
#include <vector>

#include "tabiya/chess/pgn.h"
#include "tabiya/chess/san.h"
#include "tabiya/leela/infer/batch_evaluator.h"
#include "tabiya/leela/infer/net_input.h"
#include "tabiya/leela/util/text_reader.h"

namespace tabiya::testing {

inline std::vector<leela::NetInput> positions_in(const std::filesystem::path& pgn,
                                                 leela::InputFormat format, size_t count) {
  leela::TextReader file(pgn);
  chess::PgnReader games([&] { return file.next(); });
  std::vector<leela::NetInput> inputs;
  while (inputs.size() < count) {
    const chess::PgnGame game = games.next().value();
    chess::History history;
    for (const chess::PgnMove& move : game.moves) {
      inputs.push_back(leela::NetInput::of(history, format));
      const chess::Position& position = history.current();
      history.play(chess::parse_san(move.text, position, chess::legal_moves(position)));
    }
  }
  inputs.resize(count);
  return inputs;
}

struct Agreement {
  double same_choices = 0;  ///< A share of the positions.
  double mean_q_error = 0;
};

inline Agreement agreement(const leela::Predictor& first, const leela::Predictor& second,
                           const std::vector<leela::NetInput>& inputs) {
  const auto count = static_cast<int>(inputs.size());
  leela::BatchEvaluator a(first, count), b(second, count);
  for (leela::BatchEvaluator* evaluator : {&a, &b}) {
    for (const leela::NetInput& input : inputs) evaluator->add(input.planes, input.indices);
    evaluator->run();
  }
  const auto choice = [](std::span<const float> logits) {
    return std::ranges::max_element(logits) - logits.begin();
  };
  Agreement result;
  for (int i = 0; i < count; ++i) {
    if (choice(a.result(i).logits) == choice(b.result(i).logits))
      result.same_choices += 1.0 / count;
    result.mean_q_error += std::abs(a.result(i).q - b.result(i).q) / static_cast<double>(count);
  }
  return result;
}

}  // namespace tabiya::testing
