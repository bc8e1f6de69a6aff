#include <map>
#include <set>

#include "tabiya/engine/io/file.h"
#include "tabiya/leela/games/tar_writer.h"
#include "tabiya/leela/loader/splitter.h"
#include "tests/app/program.h"
#include "tests/leela/records/sample_games.h"
#include "tests/support/shared_data.h"

namespace tabiya::app::testing {
namespace {

namespace fs = std::filesystem;
using leela::testing::played_game;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::Not;
using ::testing::StartsWith;

std::string file_of(const leela::Game& game) { return leela::gzip(leela::serialize_game(game)); }

class DataTools : public ProgramTest {
 protected:
  /// games/ has 1.gz, sub/2.gz, and 10.tar with two more.
  DataTools() {
    write_file(dir / "games/1.gz", file_of(played_game(1, 6)));
    write_file(dir / "games/sub/2.gz", file_of(played_game(2, 6)));
    write_tar("games/10.tar", {{"run/LICENSE", "terms"},
                               {"run/3.gz", file_of(played_game(3, 6))},
                               {"run/4.gz", file_of(played_game(4, 6))}});
  }

  void write_tar(const std::string& name,
                 const std::vector<std::pair<std::string, std::string>>& members) const {
    leela::TarWriter tar(dir / name);
    for (const auto& [member, bytes] : members) tar.add(member, bytes);
    tar.commit();
  }
  std::map<std::string, std::string> files_in(const std::string& folder) const {
    std::map<std::string, std::string> files;
    for (const auto& entry : fs::recursive_directory_iterator(dir / folder)) {
      if (entry.is_regular_file())
        files[entry.path().lexically_relative(dir / folder)] = bytes_of(entry.path());
    }
    return files;
  }
  leela::Game game_in(const std::string& name) const {
    leela::InflateBuffer buffer;
    return leela::parse_game(bytes_of(name), buffer);
  }
};

TEST_F(DataTools, CheckNamesEveryBadGameWithItsCause) {
  write_file(dir / "games/empty.gz", "");
  write_file(dir / "games/not-chess.gz", file_of(leela::testing::sample_game(0, 2)));
  write_file(dir / "games/cut.tar", bytes_of("games/10.tar").substr(0, 1600));
  const nlohmann::json json = json_of({"data", "check", "games", "games/1.gz"});
  EXPECT_EQ(json.at("games"), 4);
  EXPECT_EQ(json.at("positions"), 24);
  EXPECT_EQ(json.at("bad_games"), 3);
  EXPECT_EQ(json.at("versions").at("6"), 4);
  EXPECT_EQ(json.at("input_formats").at("1"), 4);
  EXPECT_THAT(run({"data", "check", "games"}).out,
              AllOf(HasSubstr("empty.gz: is empty"), HasSubstr("cut.tar: is cut short"),
                    HasSubstr("not-chess.gz: does not start from a possible position")));
}

TEST_F(DataTools, RefuseWhatTheyCannotRead) {
  for (const char* name : {"old/1-9.bz2", "old/a.tar.gz"}) write_file(dir / name, "bytes");
  EXPECT_THAT(refusal(1, {"data", "check", "missing"}), HasSubstr("missing: cannot read"));
  EXPECT_THAT(run({"data", "check", "old"}).out, HasSubstr("a.tar.gz: is not an archive"));
  EXPECT_THAT(refusal(1, {"data", "unpack", "old/1-9.bz2", "--output", "x"}),
              HasSubstr(".bz2 packs"));
  EXPECT_THAT(refusal(1, {"data", "results", "run.textproto"}), HasSubstr("has no good game"));
  const Words rescore = {"data", "rescore", "games", "--output", "out"};
  EXPECT_THAT(refusal(1, rescore + Words{"--syzygy-paths", "old"}), HasSubstr("no Syzygy tables"));
  EXPECT_THAT(refusal(2, rescore + Words{"--deblunder-width", "0"}), HasSubstr("go together"));
  EXPECT_THAT(refusal(2, rescore + Words{"--new-input-format", "6"}), HasSubstr("132 or 133"));
  EXPECT_THAT(refusal(2, rescore + Words{"--dist-temp", "nan"}), HasSubstr("--dist-temp"));
  EXPECT_FALSE(exists("out"));
}

TEST_F(DataTools, RescoreKeepsNamesAndWritesWhatItCanReadAgain) {
  leela::Game game = played_game(1, 6);
  game[3].best.q = 0.5;
  game[1].invariance_info = leela::Record::kPlaceholder;
  write_file(dir / "games/1.gz", file_of(game));
  write_file(dir / "games/bad.gz", "bad");
  const auto before = files_in("games");
  const Words flags = {"--deblunder-threshold", "0.1",  "--deblunder_width", "0.06",
                       "--dist-offset",         "-0.01"};
  const Words rescore = Words{"data", "rescore", "games", "--output", "out"} + flags;
  EXPECT_EQ(json_of(rescore + Words{"--new-input-format", "5", "--nnue-plain-file", "plain"})
                .at("bad_games"),
            1);
  EXPECT_THAT(files_in("out"), ElementsAre(Key("1.gz"), Key("10.tar"), Key("sub/2.gz")));
  EXPECT_THAT(bytes_of("out/10.tar"), AllOf(HasSubstr("run/4.gz"), HasSubstr("terms")));
  EXPECT_EQ(game_in("out/1.gz").at(0).result.q, -0.5);
  EXPECT_EQ(game_in("out/1.gz").at(0).version, 6);
  EXPECT_EQ(std::ranges::count(bytes_of("plain"), '\n'), 24 * 6);

  const nlohmann::json again =
      json_of(Words{"data", "rescore", "out", "--output", "v7", "--record-version", "7"} + flags);
  EXPECT_EQ(again.at("positions"), 24);
  EXPECT_EQ(game_in("v7/1.gz").at(0).version, 7);
  EXPECT_EQ(json_of(Words{"data", "sample", "--data", "v7", "--num-batches", "30"} + config)
                .at("bad_games"),
            0);

  EXPECT_THAT(refusal(1, rescore), HasSubstr("--overwrite"));
  json_of(rescore +
          Words{"--overwrite", "--drop-placeholders", "--policy-substitutions", "v7/sub"});
  EXPECT_EQ(game_in("out/1.gz").size(), 5);
  EXPECT_THAT(refusal(1, {"data", "rescore", "games", "--output", "games/sub/..", "--overwrite"}),
              HasSubstr("is an input"));
  EXPECT_TRUE(files_in("games") == before);
}

TEST_F(DataTools, DumpFollowsTheVersionAndDrawsTheBoard) {
  const std::string text = run({"data", "dump", "games/1.gz", "--board", "--max-entries", "2"}).out;
  EXPECT_THAT(text,
              AllOf(HasSubstr("Entry 1:\n  FEN: rnbqkbnr/pppppppp/"), Not(HasSubstr("Entry 2:")),
                    HasSubstr("    8  r n b q k b n r\n"), HasSubstr("  rescorer_deleted: 0\n"),
                    HasSubstr("0x000000000000ff00"), Not(HasSubstr("d_st"))));
  EXPECT_THAT(run({"dump_chunk", "--chunk_path=games/1.gz", "--max_entries=0"}).out,
              Not(HasSubstr("Entry")));
  json_of({"data", "rescore", "games/10.tar", "--output", "out", "--record-version", "7"});
  const nlohmann::json entries = json_of({"data", "dump", "out", "--game", "1"}).at("entries");
  ASSERT_EQ(entries.size(), 6);
  EXPECT_EQ(entries[0].at("best_m"), 4);
  EXPECT_EQ(entries[0].at("opp_played_idx"), entries[1].at("played_idx"));
}

TEST_F(DataTools, ResultsKnowTheColorOfCanonicalGamesAndKeepNamesText) {
  leela::Game game = played_game(1, 1, "4k3/8/8/8/8/8/8/R3K3 b - -");
  game[0].result = {1, 0, 0};
  write_tar("tars/=1,\"2\".tar", {{"a.gz", file_of(game)}});
  json_of({"data", "rescore", "tars", "--output", "out", "--new-input-format", "3"});
  EXPECT_EQ(run({"data", "results", "out", "games"}).out,
            "\"'=1,\"\"2\"\".tar\",0,0,1\ngames,0,2,0\n10.tar,0,2,0\n");
}

TEST_F(DataTools, PackAndUnpackLoseNothingAndStayInTheirFolder) {
  write_tar("games/11.tar", {{"run/3.gz", file_of(played_game(5, 1))},
                             {"../../raw", leela::serialize_game(played_game(6, 1))},
                             {"/tmp/abs.gz", file_of(played_game(7, 1))}});
  const Words pack = {"data", "pack", "games", "--output", "packs", "--games-per-pack", "3"};
  EXPECT_EQ(json_of(pack).at("files").size(), 3);
  EXPECT_THAT(refusal(1, pack), HasSubstr("games-000001.tar: already exists"));
  json_of({"data", "unpack", "packs", "--output", "a"});
  json_of({"data", "unpack", "games", "--output", "b"});
  EXPECT_THAT(files_in("a"),
              ElementsAre(Key("1.gz"), Key("11/run/3.gz"), Key("raw.gz"), Key("run/3.gz"),
                          Key("run/4.gz"), Key("sub/2.gz"), Key("tmp/abs.gz")));
  EXPECT_TRUE(files_in("a") == files_in("b"));
  EXPECT_TRUE(bytes_of("a/1.gz") == bytes_of("games/1.gz"));
}

TEST_F(DataTools, SplitDealsByContentAndCanBeRepeated) {
  const auto game_of = [](int tag) { return leela::testing::played_game(tag, 8); };
  for (int i = 80; i < 100; ++i)
    write_file(dir / ("loose/t." + std::to_string(i) + ".gz"), leela::serialize_game(game_of(i)));
  const Words split = {"data", "split", "loose", "--output", "out", "--train-percent", "70"};
  const nlohmann::json first = json_of(split);
  EXPECT_GT(first.at("test"), 0);
  json_of(split);
  const auto training = leela::ContentShare::of({{.weights = {7, 3}, .by_content = true}});
  for (int i = 80; i < 100; ++i) {
    const std::string name = "t." + std::to_string(i) + ".gz";
    const bool trains = training.contains(leela::hash_game(game_of(i)));
    EXPECT_TRUE(
        fs::equivalent(dir / "loose" / name, dir / (trains ? "out/train" : "out/test") / name));
    write_file(dir / "selfplay" / std::to_string(i) / "game_000000.gz", bytes_of("loose/" + name));
  }
  EXPECT_EQ(json_of({"data", "split", "selfplay", "--output", "out2", "--train-percent", "70"})
                .at("test"),
            first.at("test"));
  EXPECT_EQ(json_of({"data", "check", "loose"}).at("duplicates"), 0);
  EXPECT_EQ(json_of({"data", "check", "loose", "selfplay"}).at("duplicates"), 20);
  EXPECT_THAT(refusal(1, split + Words{"--by-id"}), HasSubstr("to the other share"));
  const nlohmann::json by_id =
      json_of({"data", "split", "loose", "--output", "ids", "--by-id", "--window", "15"});
  EXPECT_EQ(by_id.at("train"), 5);
  EXPECT_EQ(by_id.at("test"), 10);
  json_of({"data", "split", "games", "--output", "tars", "--train-percent", "50"});
  EXPECT_EQ(json_of({"data", "check", "tars"}).at("games"), 4);
}

TEST_F(DataTools, PruneDeletesOnlyOldGamesAndOnlyIfTold) {
  write_file(dir / "games/0-backup.gz", leela::gzip("not a game"));
  const Words prune = {"data", "prune", "games", "./games", "--keep"};
  EXPECT_EQ(run(prune + Words{"1"}).out, "games/1.gz\ngames/sub/2.gz\n");
  EXPECT_EQ(files_in("games").size(), 4);
  EXPECT_EQ(run(prune + Words{"3", "--delete"}).out, "games/1.gz\n");
  EXPECT_THAT(files_in("games"), ElementsAre(Key("0-backup.gz"), Key("10.tar"), Key("sub/2.gz")));
}

TEST_F(DataTools, PruneCountsOnlyGoodGamesAndKeepsWhatMayBeNewOrAnothers) {
  write_file(dir / "games/20.gz", "");
  write_file(dir / "archive/0.gz", bytes_of("games/1.gz"));
  fs::create_directory_symlink(dir / "archive", dir / "games/linked");
  write_file(dir / "games/0-fresh.gz", bytes_of("games/1.gz"));
  fs::last_write_time(dir / "games/0-fresh.gz",
                      fs::file_time_type::clock::now() + std::chrono::hours(1));
  fs::rename(dir / "games/sub", dir / "games/a\nb");
  EXPECT_EQ(run({"data", "prune", "games", "--keep", "1"}).out, "games/1.gz\ngames/a\\nb/2.gz\n");
}

TEST_F(DataTools, ARepeatedCommandLeavesNoGameTwice) {
  const Words split = {"data", "split",   "games/10.tar", "--output",
                       "out",  "--by-id", "--overwrite"};
  json_of(split + Words{"--train-percent", "1"});
  json_of(split);
  EXPECT_THAT(files_in("out"), ElementsAre(Key("train/10.tar")));

  const Words pack = {"data", "pack", "games", "--output", "games/packs", "--overwrite"};
  EXPECT_EQ(json_of(pack + Words{"--games-per-pack", "2"}).at("games"), 4);
  EXPECT_THAT(run(pack).err, HasSubstr("games-000002.tar: this pack and any later"));
  EXPECT_EQ(json_of(pack).at("games"), 4);
  EXPECT_EQ(json_of({"position_weight_stats", "--input_dir=games"}).at("games"), 2);
  EXPECT_THAT(
      refusal(2, {"data", "rescore", "games", "--output", "r", "--nnue-plain-file", "r/1.gz"}),
      HasSubstr("a game goes there"));
}

TEST_F(DataTools, GraphIsDotOrAPictureAndKeepsNamesText) {
  const Words graph = Words{"data", "graph", "--data", "a\"];x->y;[\\N&lt;"} + config;
  EXPECT_THAT(run(graph).out, AllOf(StartsWith("digraph"), HasSubstr("stage3 -> stage4"),
                                    HasSubstr("shape=ellipse")));
  if (std::system("command -v dot >/dev/null") != 0) GTEST_SKIP() << "Graphviz is not installed";
  json_of(graph + Words{"--output", "a.svg"});
  EXPECT_THAT(bytes_of("a.svg"), HasSubstr(R"(a\&quot;];x&#45;&gt;y;[\\N&amp;lt;)"));
  json_of(Words{"lc0-dataloader-viz", "--output", "a.png"} + config);
  EXPECT_THAT(bytes_of("a.png"), StartsWith("\x89PNG"));
}

TEST_F(DataTools, EachOfUpstreamsNamesIsALink) {
  for (const std::string name :
       {"dump_chunk", "rescore_chunk", "filter_chunks", "result_distribution",
        "startpos_policy_distribution", "position_weight_stats", "lc0-dataloader-viz"}) {
    const fs::path link = fs::path(TABIYA_PROGRAM).replace_filename(name);
    EXPECT_THAT(Process(dir.path(), {"--help"}, {}, link).finish().out,
                HasSubstr("Usage: " + name));
  }
  write_file(dir / "empty.gz", leela::gzip(""));
  EXPECT_EQ(json_of({"rescore_chunk", "--chunk_path=empty.gz"}).at("positions"), 0);
  json_of({"rescore_chunk", "-chunk_path=games/1.gz", "--syzygy_paths=", "--deblunder_width=-1",
           "--new_input_format", "-1"});
  EXPECT_EQ(game_in("games/1_rescored.gz").at(0).result.m, 6);
}

using DataToolsGolden = DataTools;

TEST_F(DataToolsGolden, GiveUpstreamsFiguresForThePublicGames) {
  SKIP_WITHOUT_SHARED();
  const fs::path games = tabiya::testing::shared_dir() / "data/games/public";
  std::vector<std::pair<std::string, std::string>> members;
  for (const fs::path& file : std::set<fs::path>(fs::directory_iterator(games), {})) {
    if (file.extension() == ".gz") members.emplace_back(file.filename(), bytes_of(file));
  }
  write_tar("in/a.tar", members);
  EXPECT_EQ(run({"result_distribution", "in/a.tar", "--num_threads=0"}).out, "a.tar,2,2,0\n");

  json_of({"startpos_policy_distribution", "--input_dir=in", "--output_csv=first.csv"});
  EXPECT_EQ(std::ranges::count(bytes_of("first.csv"), '\n'), 5);
  EXPECT_THAT(bytes_of("first.csv"),
              AllOf(StartsWith("file,index,g2g4,"), HasSubstr(",d2d4\na.tar,0,0.0133333,"),
                    HasSubstr(",0.136667\na.tar,1,")));

  const nlohmann::json weights = json_of({"position_weight_stats", "--input_dir=in"});
  EXPECT_EQ(weights.at("positions"), 324);
  EXPECT_NEAR(weights.at("mean").get<double>(), 0.065552, 5e-7);
  EXPECT_NEAR(weights.at("percentiles").at(0).get<double>(), 0.001195, 5e-7);
  EXPECT_NEAR(weights.at("max").get<double>(), 0.423071, 5e-7);
  EXPECT_EQ(weights.at("histogram").size(), 50);

  json_of({"filter_chunks", "--input_dir=in", "--output_dir=found", "--plane_values=0xff00,0x42"});
  EXPECT_THAT(files_in("found"),
              ElementsAre(Key("a_0_0.gz"), Key("a_1_0.gz"), Key("a_2_0.gz"), Key("a_3_0.gz")));
  EXPECT_TRUE(bytes_of("found/a_1_0.gz") == members[1].second);
}

}  // namespace
}  // namespace tabiya::app::testing
