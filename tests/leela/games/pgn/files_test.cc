#include "tabiya/leela/games/pgn/files.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/gzip.h"
#include "tabiya/leela/util/text_reader.h"
#include "tests/leela/games/pgn/imported.h"
#include "tests/support/archives.h"

namespace tabiya::leela::testing {
namespace {

namespace fs = std::filesystem;
using tabiya::testing::archive_of;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

const std::string kOne = "[White \"A\"]\n1. e4 1-0";
const std::string kTwo = "\xEF\xBB\xBF[White \"B\"]\n1. d4 d5 0-1";

TEST(PgnFiles, EachContainerGivesTheSameGames) {
  const std::vector<std::pair<const char*, const char*>> kinds = {
      {"zip", nullptr},   {"7zip", nullptr}, {"ustar", nullptr}, {"ustar", "gzip"},
      {"ustar", "bzip2"}, {"ustar", "xz"},   {"ustar", "zstd"}};
  for (const auto& [format, filter] : kinds) {
    SCOPED_TRACE(std::string(format) + (filter != nullptr ? filter : ""));
    const std::string bytes =
        archive_of(format, filter,
                   {{"x/A.PGN", kOne},
                    {"__MACOSX/._a.pgn", "1. h4 1-0"},
                    {".old/e.pgn", "1. g4 1-0"},
                    {"readme.txt", "1. a4 1-0"},
                    {"b.pgn.gz", gzip(kTwo)},
                    {"c.zip", archive_of("zip", nullptr, {{"d.pgn", "1. e5 1-0"}})}});
    const Imported imported = import_text(bytes);
    EXPECT_EQ(imported.summary(), "1 2; illegal move: 1");
    EXPECT_THAT(imported.counts.failures, IsEmpty());
    EXPECT_THAT(imported.warnings, AllOf(HasSubstr("readme.txt: skipped"), Not(HasSubstr("MACOSX")),
                                         HasSubstr("hidden files are skipped: .old/e.pgn"),
                                         HasSubstr("a.pgn: c.zip/d.pgn: game 1, line 1")));
    EXPECT_THAT(
        import_text(bytes.substr(0, std::min<size_t>(bytes.size() / 2, 520))).counts.failures,
        Not(IsEmpty()));
  }
}

TEST(PgnFiles, JoinedStreamsAreReadAndChecksumsAreVerified) {
  for (const char* filter : {"gzip", "bzip2", "xz", "zstd"}) {
    const std::string both =
        archive_of("raw", filter, {{"a", kOne + "\n"}}) + archive_of("raw", filter, {{"b", kTwo}});
    const Imported imported = import_text(both);
    EXPECT_EQ(imported.summary(), "1 2") << filter;
    EXPECT_THAT(imported.counts.failures, IsEmpty()) << filter;
    EXPECT_THAT(import_text(both.substr(0, both.size() - 3)).counts.failures, Not(IsEmpty()))
        << filter;
  }
  std::string tar = gzip(archive_of("ustar", nullptr, {{"a.pgn", kOne}}));
  tar[tar.size() - 6] ^= 1;
  EXPECT_THAT(import_text(tar).counts.failures, ElementsAre(HasSubstr("damaged")));
}

TEST(PgnFiles, AZstdWindowMayHaveAnySize) {
  // This frame has a window of 2^29 bytes, and one last block that is not compressed.
  const std::string frame = std::string("\x28\xB5\x2F\xFD\x00\x98", 6) +
                            std::string{static_cast<char>(kOne.size() << 3 | 1), 0, 0} + kOne;
  EXPECT_EQ(import_text(frame).summary(), "1");
}

TEST(PgnFiles, ATextReaderTakesAnArchiveOfOneFile) {
  const tabiya::testing::TempDir dir;
  write_file(dir / "one.zip", archive_of("zip", nullptr, {{"a.csv", "a,b\n"}}));
  write_file(dir / "two.zip", archive_of("zip", nullptr, {{"a.csv", "a,b"}, {"b.csv", "c"}}));
  TextReader one(dir / "one.zip");
  EXPECT_EQ(one.next_line(), "a,b");
  EXPECT_EQ(one.next_line(), std::nullopt);
  EXPECT_THROW(TextReader(dir / "two.zip").next_line(), Error);
}

TEST(PgnFiles, AFolderLosesNoFileWithoutAWord) {
  const tabiya::testing::TempDir dir;
  for (const char* folder : {"in/2024.pgn", "in/.Trash", "linked"})
    fs::create_directories(dir / folder);
  for (const char* file :
       {"in/a.PGN", "in/c.pgn.txt", "in/d.pgn (1)", "in/2024.pgn/e.pgn", "in/.Trash/f.pgn",
        "in/.h.pgn", "in/._a.PGN", "in/.DS_Store", "linked/g.pgn"}) {
    write_file(dir / file, kOne);
  }
  write_file(dir / "in/b.ZIP", archive_of("zip", nullptr, {{"b.pgn", kTwo}}));
  write_file(dir / "in/games-1.tar", archive_of("ustar", nullptr, {{"training.1.gz", gzip("")}}));
  fs::create_directory_symlink(dir / "linked", dir / "in/link");
  fs::create_directory_symlink(dir / "in", dir / "linked/loop");
  ASSERT_EQ(::mkfifo((dir / "in/x.pgn").c_str(), 0600), 0);
  std::string warnings;
  const auto warn = [&](const std::string& line) { warnings += line; };
  EXPECT_THAT(find_pgn_files(dir / "in", warn),
              ElementsAre((dir / "in/2024.pgn/e.pgn").string(), (dir / "in/a.PGN").string(),
                          (dir / "in/b.ZIP").string(), (dir / "in/link/g.pgn").string()));
  EXPECT_THAT(warnings, HasSubstr(": .h.pgn, c.pgn.txt, d.pgn (1), x.pgn, .Trash/, games-1.tar\n"));
}

}  // namespace
}  // namespace tabiya::leela::testing
