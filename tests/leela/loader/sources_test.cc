#include <algorithm>
#include <set>

#include "tabiya/leela/loader/scan.h"
#include "tabiya/leela/loader/splitter.h"
#include "tests/leela/loader/fixture.h"
#include "tests/leela/util/refusal.h"

namespace tabiya::leela::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using LoaderSources = LoaderTest;

std::string game(int tag) { return gzip(bytes_of(sample_game(tag, 1))); }

TEST(Splitter, HashIsFixed) {
  EXPECT_EQ(splitter_hash("a.tar", 0), 0x342AD0F17FA27CC2);
  EXPECT_EQ(splitter_hash("a.tar", 1), 0x9BDC82039456C38D);
  EXPECT_EQ(splitter_hash("training.1000024.gz", 0), 0x016B3218041AB6CE);
}

TEST(Splitter, DealsEachGameOnceByWeight) {
  std::set<uint32_t> all;
  size_t total = 0;
  const std::vector<uint64_t> weights = {9, 0, 1};
  for (size_t output = 0; output < 3; ++output) {
    const auto members = shared_members("a.tar", 10'000, {{weights, output}});
    EXPECT_NEAR(members.size(), 1000 * weights[output], weights[output] == 0 ? 0 : 120);
    all.insert(members.begin(), members.end());
    total += members.size();
  }
  EXPECT_EQ(all.size(), 10'000);
  EXPECT_EQ(total, 10'000);
}

TEST(SourceOrder, ComparesNumbersThenBytesThenPaths) {
  const std::vector<std::string> names = {
      "z/t.09.gz", "a/t.9.gz", "b/t.9.gz", "t.10.gz", "t.99999999999999999999999.gz",
      "t.a.gz",    "u.1.gz"};
  for (size_t i = 0; i < names.size(); ++i) {
    for (size_t j = 0; j < names.size(); ++j) EXPECT_EQ(is_older(names[i], names[j]), i < j);
  }
  std::vector<std::string> sorted(names.rbegin(), names.rend());
  sort_by_age(sorted, "");
  EXPECT_THAT(sorted, ::testing::ElementsAreArray(names));
}

TEST_F(LoaderSources, FindsEachFileOnce) {
  write("a/game.gz", game(1));
  write("b/game.gz", bytes_of(sample_game(2, 1)));
  write(".game.gz", game(3));
  for (const char* name :
       {".hidden/game.gz", "a/.5.gz", "._6.gz", ".DS_Store", ".tabiya-tmp-1/7.gz"})
    write(name, game(4));
  write("notes.txt", "text");
  fs::create_directory_symlink("..", folder / "a/loop");
  fs::create_directory_symlink("a", folder / "latest");
  Loader loader = open({});
  EXPECT_EQ(all_of(loader), (Seen{{1, 0}, {2, 0}}));
  EXPECT_THAT(warnings, ElementsAre());
  EXPECT_THAT(
      notices,
      ElementsAre(HasSubstr("files that are not games are skipped: notes.txt"),
                  HasSubstr("hidden files and folders are skipped: .game.gz, .hidden/, a/.5.gz")));
}

TEST_F(LoaderSources, AScanIsReusedOnlyWhileThatIsAskedFor) {
  write("1.gz", game(1));
  {
    const ReusedScans scans;
    scan_folder(folder, {});
    write("2.gz", game(2));
    EXPECT_THAT(scan_folder(folder / "", {}).sources, ElementsAre("1.gz"));
  }
  EXPECT_THAT(scan_folder(folder, {}).sources, ElementsAre("1.gz", "2.gz"));
}

TEST_F(LoaderSources, NamesAHiddenGameInATar) {
  write("a.tar", tar_of({{"1.gz", game(1)}, {"._1.gz", "fork"}, {".old/2.gz", game(2)}}));
  Loader loader = open({});
  EXPECT_EQ(all_of(loader), (Seen{{1, 0}}));
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("hidden files, which are skipped, such as .old/2.gz")));
}

TEST_F(LoaderSources, ReadsEachKindOfTar) {
  const std::string deep = std::string(90, 'd') + "/" + std::string(60, 'n');
  const std::string raw = bytes_of(sample_game(1, 1));
  for (const char* format : {"ustar", "gnutar", "pax"}) {
    write("a.tar", tar_of({{"run/", ""},
                           {"run/LICENSE", "text"},
                           {"run/._1.gz", "fork"},
                           {"./run/1.gz", gzip(raw.substr(0, 100)) + gzip(raw.substr(100))},
                           {deep + ".gz", game(2)},
                           {"run/\xc3\xa9", bytes_of(sample_game(3, 1))}},
                          format));
    Loader loader = open({});
    EXPECT_EQ(all_of(loader), (Seen{{1, 0}, {2, 0}, {3, 0}})) << format;
  }
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(LoaderSources, SkipsTheDataOfOtherEntries) {
  // The data of a GNU folder listing, which here looks like a member.
  std::string tar = tar_of({{"list", tar_of({{"1.gz", game(1)}})}, {"2.gz", game(2)}}, "gnutar");
  constexpr size_t kChecksum = 148;
  constexpr size_t kType = 156;
  const int checksum = std::stoi(tar.substr(kChecksum, 6), nullptr, 8) + 'D' - tar[kType];
  tar[kType] = 'D';
  for (int digit = 0; digit < 6; ++digit) {
    tar[kChecksum + 5 - digit] = static_cast<char>('0' + (checksum >> 3 * digit & 7));
  }
  write("a.tar", tar);
  Loader loader = open({});
  EXPECT_EQ(all_of(loader), (Seen{{2, 0}}));
}

TEST_F(LoaderSources, KeepsTheWholeGamesOfACutTar) {
  const std::string tar = tar_of({{"1.gz", game(1)}, {"2.gz", game(2)}});
  for (const size_t size : {1024 + 100, 1536 + 20}) {
    warnings.clear();
    write("a.tar", tar.substr(0, size));
    Loader loader = open({});
    EXPECT_EQ(all_of(loader), (Seen{{1, 0}}));
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("a.tar: is cut short")));
  }
}

TEST_F(LoaderSources, WindowHasTheNewestGamesAndIndexesNoOthers) {
  write("8.tar", "would be warned of");
  write("9.tar", tar_of({{"1.gz", game(1)}, {"2.gz", game(2)}}));
  write("10.gz", game(3));
  Loader loader = open({.window = 2});
  EXPECT_EQ(all_of(loader), (Seen{{2, 0}, {3, 0}}));
  EXPECT_THAT(warnings, ElementsAre());
  EXPECT_EQ(open({}).counts("").games, 3);
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("8.tar: is not an uncompressed tar")));
}

TEST_F(LoaderSources, RefusesAFolderWithoutGames) {
  EXPECT_FILE_ERROR(open({}), folder.string() + ": cannot list");
  fs::create_directory(folder);
  EXPECT_FILE_ERROR(open({}), folder.string() + ": the folder has no games");
  write("empty.tar", tar_of({{"LICENSE", "text"}}));
  write("notes.txt", "text");
  EXPECT_FILE_ERROR(open({}), "only other files: notes.txt");
  write("mine.pgn", "1. e4");
  EXPECT_FILE_ERROR(open({}), "PGN files such as mine.pgn");
  write("run.tar.gz", gzip("tar"));
  EXPECT_FILE_ERROR(open({}), "gunzip");
}

TEST_F(LoaderSources, FailsWithTheLeadingCauseIfAllGamesAreBad) {
  Game other = sample_game(0, 1);
  other[0].input_format = 9;
  write("1.gz", bytes_of(other));
  write("2.gz", bytes_of(other));
  write("3.gz", "");
  Loader loader = open({});
  EXPECT_FILE_ERROR(loader.stream("").next(), folder.string() + ": no game is usable");
  EXPECT_FILE_ERROR(loader.stream("").next(), "input format 9");
  EXPECT_FILE_ERROR(all_of(loader), "input format 9");
}

TEST_F(LoaderSources, AnEmptyShareFailsOnlyAsAStream) {
  write_games(0, 2, 1);
  Loader loader = open({.weights = {1, 0}});
  EXPECT_EQ(loader.counts("test").games, 0);
  EXPECT_EQ(all_of(loader, "test"), Seen());
  EXPECT_FILE_ERROR(loader.stream("test").next(), "gives none of its games");
}

TEST_F(LoaderSources, NamesEachBadGameOnce) {
  write_games(0, 60, 1);
  write("a.tar", tar_of({{"good.gz", game(60)}, {"cut.gz", game(61).substr(0, 30)}}));
  Loader loader = open({});
  fs::remove(folder / "7.gz");
  EXPECT_EQ(take(loader.stream(""), 200).size(), 200);
  EXPECT_EQ(all_of(loader).size(), 60);
  EXPECT_EQ(loader.counts("").bad_games, 2);
  EXPECT_THAT(warnings, ::testing::UnorderedElementsAre(
                            HasSubstr("a.tar: cut.gz: the gzip data is cut short"),
                            HasSubstr("7.gz: cannot be read")));

  write_games(7, 8, 1);
  EXPECT_THAT(take(loader.stream(""), 200), Contains(std::pair(7, 0)));
  EXPECT_EQ(loader.counts("").bad_games, 1);
}

TEST_F(LoaderSources, CapsAFloodOfWarnings) {
  write_games(0, 1, 1);
  for (int i = 1; i <= 100; ++i) write(std::to_string(i) + ".gz", "");
  Loader loader = open({});
  take(loader.stream(""), 3);
  EXPECT_EQ(loader.counts("").bad_games, 100);
  EXPECT_EQ(warnings.size(), 22);
  EXPECT_THAT(warnings,
              Contains(HasSubstr("5% of the games are bad. The leading cause: is empty")));
}

TEST_F(LoaderSources, ReadsPastAnEndMarkerAndWarnsOfDamage) {
  const std::string tar = tar_of({{"1.gz", game(1)}, {"2.gz", game(2)}, {"3.gz", game(3)}});
  write("a.tar", tar + tar);
  EXPECT_EQ(open({}).counts("").games, 6);
  EXPECT_THAT(warnings, ElementsAre());

  const std::string zeroed = std::string(tar).replace(1024, 512, 512, '\0');
  const std::string cut = tar.substr(0, 2048);
  for (const std::string& damaged : {zeroed, cut, cut + std::string(2 << 20, '\0')}) {
    warnings.clear();
    write("a.tar", damaged);
    EXPECT_EQ(open({}).counts("").games, 2);
    EXPECT_THAT(warnings, ElementsAre(HasSubstr("a.tar: is cut short or damaged")));
  }
}

TEST_F(LoaderSources, ALargeBlockingFactorIsNoDamage) {
  const std::string tar = tar_of({{"1.gz", game(1)}, {"2.gz", game(2)}});
  for (const size_t blocks : {4096, 5000}) {
    write("a.tar", tar + std::string(512 * blocks - tar.size(), '\0'));
    EXPECT_EQ(open({}).counts("").games, 2);
    EXPECT_THAT(warnings, ElementsAre());
  }
  constexpr size_t kInsideSecondGame = 3 * 512 + 20;
  write("a.tar",
        tar.substr(0, kInsideSecondGame) + std::string((2 << 20) - kInsideSecondGame, '\0'));
  open({}).counts("");
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("a.tar: is cut short or damaged")));
}

// These have too many games to hold in memory.
TEST_F(LoaderSources, WaitsForAVanishedFolderAndLosesNothing) {
  write_games(0, 300, 1);
  const Seen expected = take(open({}).stream(""), 400);
  int waits = 0;
  options.waiting = [&](const std::string&) {
    if (++waits == 1) stop = true;
    if (waits == 2) fs::rename(dir / "away", folder);
  };
  Loader loader = open({});
  Seen seen = take(loader.stream(""), 10);
  fs::rename(folder, dir / "away");
  while (seen.size() < expected.size()) {
    try {
      add_seen(loader.stream("").next(), seen);
    } catch (const Interrupted&) {
      stop = false;
    }
  }
  EXPECT_EQ(seen, expected);
  EXPECT_EQ(waits, 2);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("is back")));
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(LoaderSources, WaitsWhileNoGameCanBeRead) {
  write(".notes", "text");
  write("a.tar", tar_of(std::vector(300, std::pair(std::string("1.gz"), game(1)))));
  options.notice = [&](const std::string& line) {
    notices.push_back(line);
    if (notices.size() == 1) fs::rename(dir / "a.tar", folder / "a.tar");
  };
  Loader loader = open({});
  take(loader.stream(""), 1);
  fs::rename(folder / "a.tar", dir / "a.tar");
  EXPECT_EQ(take(loader.stream(""), 400).size(), 400);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("trying again"), HasSubstr("can be read again")));
}

}  // namespace
}  // namespace tabiya::leela::testing
