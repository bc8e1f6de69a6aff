#include "tabiya/leela/recipes/distillation.h"

#include <algorithm>

#include "tabiya/engine/base/threads.h"
#include "tabiya/leela/loader/loader.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/play/match.h"
#include "tabiya/leela/train/evaluator.h"
#include "tabiya/leela/train/teacher.h"

namespace tabiya::leela {
namespace {

void measure_agreement(const Config& config, Net student, const std::string& teacher_file,
                       Device device, int64_t max_positions, StudentScores& result) {
  if (!config.loader.outputs.contains(kHeldOutAlias)) return;
  student.model.compute_dtype = DType::kF32;
  const Teacher teacher({teacher_file, /*policy_share=*/1, /*value_share=*/0}, student.model,
                        device);
  const LossSpec losses = {{{.key = "policy",
                             .head = student.model.policy_heads.at(0).name,
                             .weight = 1,
                             .mask_illegal_moves = true}}};
  const Evaluator evaluator(student.model, losses, student.parameters, device);
  LoaderSpec games = config.loader;
  games.teacher = teacher_file;
  Scores scores;
  Loader(games, {.threads = thread_count(), .index_cache = tar_index_cache()})
      .each_position_once(kHeldOutAlias, [&](const Batch& batch) {
        scores.merge(evaluator.score(teacher.teach(batch)));
        return scores.positions < max_positions;
      });
  result.positions = scores.positions;
  result.agreement = scores.accuracies["policy"];
}

}  // namespace

GameOrder teachers_games(const PresetRequest& request, const SelfPlaySettings& settings,
                         uint64_t seed) {
  constexpr double kShareOfTheTime = 0.2;
  constexpr int64_t kMinGames = 100;
  constexpr int64_t kUsualGames = 2000;
  // A game takes about 30 kB.
  const int64_t max_games = request.device == Device{} ? 50'000 : 250'000;
  GameOrder order = {.net = std::filesystem::absolute(request.teacher.value()),
                     .settings = settings,
                     .seed = seed,
                     .folder = std::filesystem::absolute(request.data),
                     .end = kUsualGames};
  if (request.seconds) {
    order.end = max_games;
    order.seconds = kShareOfTheTime * *request.seconds;
  } else if (request.steps) {
    const int64_t batch_size = request.batch_size.value_or(request.device == Device{} ? 64 : 1024);
    order.end = std::clamp(*request.steps * batch_size / kTypicalPlies, kMinGames, max_games);
  }
  return order;
}

StudentScores judge_student(const Config& config, const std::string& student,
                            const std::string& teacher, Device device,
                            const std::atomic<bool>* stop) {
  const Net student_net = load_player(student, /*needs_value=*/false).net;
  const Net teacher_net = load_player(teacher, /*needs_value=*/false).net;
  const int64_t flops = device == Device{} ? 30'000'000'000'000 : 3'000'000'000'000'000;
  const int64_t positions = flops / (training_flops_per_position(student_net.model) +
                                     training_flops_per_position(teacher_net.model));
  StudentScores result;
  measure_agreement(config, student_net, teacher, device, std::min<int64_t>(positions / 4, 16'384),
                    result);
  // The match also stays short beside the training.
  const int64_t trained =
      student_net.step * (config.loader.stages.empty() ? 1 : config.loader.batch_size());
  const int64_t pairs =
      std::clamp<int64_t>(std::min(positions, trained / 4) / kTypicalPlies, 10, 500);
  const ContestantDefaults defaults = {.device = device};
  result.match = play_match(Contestant::from_net(student, student_net, {}, defaults),
                            Contestant::from_net(teacher, teacher_net, {}, defaults),
                            {.games = 2 * pairs, .stop = stop});
  return result;
}

}  // namespace tabiya::leela
