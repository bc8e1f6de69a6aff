// Configs, chess notation, files of tensors, and nets.

#include <cstdlib>
#include <filesystem>
#include <sstream>
#include <utility>

#include "tabiya/chess/fen.h"
#include "tabiya/chess/uci.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"
#include "tabiya/engine/tensor/random.h"
#include "tabiya/leela/config/config.h"
#include "tabiya/leela/games/pgn/filter.h"
#include "tabiya/leela/games/pgn/packing.h"
#include "tabiya/leela/games/rescoring/rescorer.h"
#include "tabiya/leela/games/result_check.h"
#include "tabiya/leela/loader/wiring.h"
#include "tabiya/leela/model/parameters.h"
#include "tabiya/leela/netfile/net_file.h"
#include "tabiya/leela/records/planes.h"
#include "tabiya/leela/util/pickle.h"
#include "tabiya/leela/util/text.h"
#include "tests/fuzz/targets.h"
#include "tests/leela/config/yaml_example.h"
#include "tests/leela/util/pickles.h"

namespace tabiya::fuzz {
namespace {

using namespace leela;

std::string source_file(const char* name) {
  return read_file(std::filesystem::path(TABIYA_SOURCE_DIR) / name, 1 << 20);
}

void run_config(std::string_view bytes) {
  const Config config = parse_config(bytes, "fuzz", {}, ModelSection::kOptional);
  for (const size_t stage : stages_in_use(config.loader)) {
    const StageSpec& spec = config.loader.stages[stage];
    if (spec.is<ExtractorSpec>()) dropping_queue_for(config.loader, stage);
    if (spec.is<UnpackerSpec>()) first_upstream<ProviderSpec>(config.loader, stage);
    if (!spec.is<PoolSpec, ExtractorSpec>()) continue;
    shares_before(config.loader, stage);
    look_ahead_for(config.loader, stage, 1);
  }
}

std::vector<std::string> config_seeds() {
  return {example::kYaml,
          example::kYaml + "  glu: &off false\n  use_smolgen: *off\n",
          source_file("tests/fixtures/configs/yaml-maia.yaml"),
          source_file("tests/fixtures/configs/yaml-maia-individual.yaml"),
          source_file("configs/tiny.textproto"),
          R"(data_loader {
    stage { name: "a" file_path_provider { directory: "x" } }
    stage { name: "b" input: "a" chunk_source_loader {} }
    stage { name: "s" input: "b" chunk_source_splitter { output {} output { name: "t" } weight: [9, 1] } }
    stage { name: "c" input: ["s", "d.p"] shuffling_chunk_pool { cachehit_output { name: "h" } } }
    stage { name: "d" input: "c" chunk_unpacker { position_count: 1 prefetch_count: 2 prefetch_output { name: "p" } } }
    stage { name: "e" input: "s.t" simple_chunk_extractor { output { overflow_behavior: DROP_NEW } } }
    stage { name: "f" input: "e" chunk_unpacker {} }
    stage { name: "g" input: ["d", "f", "c.h"] join_positions {} }
    stage { name: "i" input: "g" tensor_generator {} }
    output: "i"
  })"};
}

/// A FEN, and then a move on each line.
void run_chess(std::string_view bytes) {
  std::istringstream lines{std::string(bytes)};
  std::string line;
  std::getline(lines, line);
  chess::History history(chess::parse_fen(line));
  if (chess::parse_fen(chess::to_fen(history.current())) != history.current()) std::abort();
  while (std::getline(lines, line)) history.play(chess::parse_uci(line, history.current()));
  for (const uint32_t format : InputFormat::kNumbers) {
    encode_planes(history, history.plies(), {format}, HistoryFill::kFenOnly);
  }
}

std::vector<std::string> chess_seeds() {
  return {"r3k2r/1P6/8/8/3pP3/8/8/R3K2R b KQkq e3 0 9\nd4e3\nb7a8q\ne8e7\ne1g1",
          "1r4kr/8/8/8/8/8/8/RK5R w HAhb -\nb1a1"};
}

/// Whatever is converted must unpack to records that a rescorer takes.
void run_pgn(std::string_view bytes) {
  const std::string decoded = decode_text(bytes);
  std::string_view text = decoded;
  chess::PgnReader reader([&] { return std::exchange(text, {}); });
  GameFilter by_player({.players = {"Émile"}});
  GameFilter by_limits({.min_rating = 1,
                        .time_controls = {"blitz"},
                        .first_day = 20000101,
                        .terminations = {Termination::kNormal}});
  InflateBuffer buffer;
  while (const std::optional<chess::PgnGame> game = reader.next()) {
    by_player.choose(*game);
    by_limits.choose(*game);
    const auto outcome = to_records(*game, {.uses_evals = true});
    if (!std::holds_alternative<PlayedRecords>(outcome)) continue;
    try {
      Game records = parse_game(gzipped_records(std::get<PlayedRecords>(outcome)), buffer);
      check_trainable(records);
      check_results(records, validate(records));
    } catch (const BadGame&) {
      std::abort();
    }
  }
}

std::vector<std::string> pgn_seeds() {
  return {
      R"([White "Ann"] [Black "\"B\""] [WhiteElo "9"] [BlackElo "9"] [Date "2025.??.??"]
[TimeControl "40/300+1:60"]
1. e4 $1 {[%eval #-2]} (1. d4 (1. c4)) d5 2. exd5 c5 3. dxc6 e.p. Nf6 ; rest
4. cxb7 e7e6 5. bxa8=Q Be7 6. Nf3 0-0 1/2-1/2)",
      R"([Variant "Chess960"] [FEN "1r4kr/8/8/8/3pP3/8/8/RRK4R b HBhb e3 0 9"] dxe3 O-O-O O-O 0-1)",
      R"(Round 1
[Event “Open”]
[TimeControl "90 min + 30 sec"]
[Termination "Ann won on time"]

{[%evp 0,2,19,40,-50]} 1.♘f3!? {+0.31/18 0.9s} 1… d5 {a {b} [%eval 25,18]} 2. g3 ± ½ - ½
1. f3 e5 2. g4 Qh4#0-1)"};
}

void run_tensors(std::string_view bytes) {
  if (bytes.starts_with('\x80')) {
    parse_pickled_tuples(bytes, "fuzz");
  } else {
    parse_safetensors(bytes, "fuzz");
  }
}

std::vector<std::string> tensor_seeds() {
  return {serialize_safetensors({{"a", random_uniform(RandomKey(1), {2, 3})}}),
          pickles::objects(pickles::tuple(pickles::pickled({}) + "q\x07h\x07"))};
}

std::vector<std::string> net_seeds() {
  const ModelSpec model = {
      .body = TransformerSpec{.embedding = {.dense_size = 1, .embedding_size = 1, .dff = 1},
                              .encoder = {.num_blocks = 1,
                                          .dff = 1,
                                          .d_model = 1,
                                          .heads = 1,
                                          .smolgen = SmolgenSpec{1, 1, 1, Nonlinearity::kSwish}}},
      .policy_heads = {{"vanilla", 1, 1}},
      .value_heads = {{"winner", 1, false, 0}},
      .movesleft_heads = {{"main", 1}}};
  const ModelSpec tower =
      parse_config(example::kYaml, "seed",
                   {.assignments = {"model.filters=1", "model.se_ratio=1", "model.moves_left=none",
                                    "model.value_head[0].num_channels=1"}})
          .model;
  const Net residual = {.model = tower, .parameters = initial_parameters(tower, 1)};
  return {encode_net({.model = model, .parameters = initial_parameters(model, 1)}),
          encode_net(residual), encode_text_net(residual)};
}

}  // namespace

std::map<std::string, Target> other_targets() {
  return {{"config", {run_config, config_seeds}},
          {"chess", {run_chess, chess_seeds}},
          {"pgn", {run_pgn, pgn_seeds}},
          {"tensors", {run_tensors, tensor_seeds}},
          {"net", {[](std::string_view bytes) { load_net(as_file(bytes)); }, net_seeds}}};
}

}  // namespace tabiya::fuzz
