#include "tabiya/leela/games/tar_index.h"

#include <sys/resource.h>

#include "tabiya/engine/io/file.h"
#include "tests/leela/loader/fixture.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::FieldsAre;

using LoaderTarIndex = LoaderTest;

std::string game(int tag) { return gzip(bytes_of(sample_game(tag, 1))); }

TEST_F(LoaderTarIndex, IsTakenFromTheCacheWhileTheTarAndTheCacheAreWhole) {
  write("a.tar", tar_of({{"1.gz", game(1)}, {"2.gz", game(2)}}));
  options.index_cache = dir / "cache";
  EXPECT_EQ(open({}).counts("").games, 2);
  const fs::path file = fs::directory_iterator(options.index_cache)->path();

  // Only a loader that does not walk the tar can believe this.
  TarIndex index = parse_tar_index(read_file(file, 1000)).value();
  index.members.pop_back();
  const std::string forged = serialize_tar_index(index);
  write_file(file, forged);
  EXPECT_EQ(open({}).counts("").games, 1);

  write_file(file, forged.substr(0, forged.size() - 1) + "x");
  EXPECT_EQ(open({}).counts("").games, 2);
  write_file(file, forged);
  fs::last_write_time(folder / "a.tar", fs::file_time_type::clock::now() + std::chrono::hours(1));
  EXPECT_EQ(open({}).counts("").games, 2);

  options.index_cache = folder / "a.tar/cannot/be/made";
  EXPECT_EQ(open({}).counts("").games, 2);
  EXPECT_THAT(warnings, ElementsAre());
}

TEST_F(LoaderTarIndex, TellsAnUnreadableTarFromADamagedOne) {
  write("a.tar", "not a tar");
  EXPECT_FALSE(index_tar(folder / "a.tar", "").is_unreadable);
  EXPECT_TRUE(index_tar(folder / "gone.tar", "").is_unreadable);
}

TEST_F(LoaderTarIndex, ReadsVersion1) {
  const TarIndex index =
      parse_tar_index(read_file(tabiya::testing::fixture("tar-index-1.bin"), 1000)).value();
  EXPECT_THAT(index.stamp, FieldsAre(10240, 1, 2));
  EXPECT_THAT(index.members, ElementsAre(FieldsAre(1, 100), FieldsAre(3, 200)));
}

TEST_F(LoaderTarIndex, TarsMayOutnumberTheOpenFiles) {
  write("0.tar", tar_of({{"1.gz", game(1)}}));
  for (int i = 1; i < 400; ++i)
    fs::create_hard_link(folder / "0.tar", folder / (std::to_string(i) + ".tar"));
  rlimit before{};
  getrlimit(RLIMIT_NOFILE, &before);
  const rlimit low = {64, before.rlim_max};
  setrlimit(RLIMIT_NOFILE, &low);
  options.threads = 4;
  Loader loader = open({.batch = 400});
  EXPECT_EQ(all_of(loader).size(), 400);
  setrlimit(RLIMIT_NOFILE, &before);
  EXPECT_THAT(warnings, ElementsAre());
}

}  // namespace
}  // namespace tabiya::leela::testing
