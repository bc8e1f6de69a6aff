#include "tabiya/leela/tools/game_tools.h"

#include <gmock/gmock.h>

#include "tabiya/leela/loader/inputs.h"
#include "tabiya/leela/records/replay.h"
#include "tabiya/leela/tools/packs.h"
#include "tests/leela/loader/fixture.h"
#include "tests/leela/run/helpers.h"

namespace tabiya::leela::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

class GameTools : public LoaderTest {
 protected:
  std::vector<InputFile> files_in(const std::filesystem::path& path) const {
    return find_inputs({path.string()}, options);
  }

  /// Returns the tags of the games, in the order of the walk.
  static std::vector<int> tags_of(GameWalk& walk) {
    std::vector<int> tags;
    walk.run({.work = [&](StoredGame& game) -> GameWalk::Finish {
      return [&tags, tag = static_cast<int>(game.records[0].best.m)] { tags.push_back(tag); };
    }});
    return tags;
  }

  OutputOwner outputs{OutputOwner::Existing::kRefuse};
  run_testing::Recorder heard;
};

TEST_F(GameTools, AWalkKeepsTheOrderAndNamesBadGames) {
  write_games(0, 4, 3);
  write("2.gz", "not a game");
  double share = 0;
  GameWalk walk(files_in(folder), {.threads = 3,
                                   .warning = options.warning,
                                   .progress = [&](int64_t, double done) { share = done; }});
  EXPECT_THAT(tags_of(walk), ElementsAre(0, 1, 3));
  EXPECT_EQ(walk.positions(), 9);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("2.gz")));
  EXPECT_EQ(share, 1);
}

TEST_F(GameTools, ResultsAreCountedForWhiteAndLooseGamesShareARow) {
  Game game(1);
  encode_position(chess::History(), 0, {}, game[0]);
  EXPECT_TRUE(is_start_position(game[0]));
  int number = 0;
  for (const float q : {1.0F, 1.0F, 0.0F, -1.0F}) {
    game[0].result.q = q;
    game[0].result.d = q == 0 ? 1 : 0;
    write(std::to_string(++number) + ".gz", game_file(game, 6));
  }
  GameWalk walk(files_in(folder), {});
  EXPECT_EQ(count_results(walk), (ResultRows{{folder.string(), {2, 1, 1}}}));
  game[0].planes[0] = 0;
  EXPECT_FALSE(is_start_position(game[0]));
}

TEST_F(GameTools, PackingAndUnpackingKeepsEveryGame) {
  write_games(0, 5, 3);
  GameWalk loose(files_in(folder), {});
  Packs packs(outputs, dir / "packs", {.games_per_pack = 2});
  packs.add_games(loose);
  outputs.commit();
  EXPECT_EQ(packs.files().size(), 3);
  EXPECT_EQ(files_in_window(files_in(dir / "packs"), 2).size(), 2);

  GameWalk packed(files_in(dir / "packs"), {});
  unpack_games(packed, outputs, dir / "again");
  GameWalk again(files_in(dir / "again"), {});
  EXPECT_THAT(tags_of(again), ElementsAre(0, 1, 2, 3, 4));
}

TEST_F(GameTools, ASplitByIdDealsByTheLastTwoDigits) {
  write_games(98, 103, 2);
  GameWalk walk(files_in(folder), {});
  EXPECT_THAT(split_games(walk, outputs, dir / "split", {.by_id = true}), ElementsAre(3, 2));
  GameWalk test(files_in(dir / "split/test"), {});
  EXPECT_THAT(tags_of(test), ElementsAre(98, 99));
}

TEST_F(GameTools, PruningListsOnlyOldGoodGames) {
  write_games(0, 5, 2);
  write("1.gz", "not a game");
  EXPECT_THAT(files_to_prune(files_in(folder), 2, {}, heard),
              ElementsAre(EndsWith("/0.gz"), EndsWith("/2.gz")));
  EXPECT_THAT(heard.notices, ElementsAre(HasSubstr("1.gz")));
}

}  // namespace
}  // namespace tabiya::leela::testing
