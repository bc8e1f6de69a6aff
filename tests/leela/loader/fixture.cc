#include "tests/leela/loader/fixture.h"

#include <fstream>

#include "tabiya/leela/config/config.h"
#include "tests/support/archives.h"

namespace tabiya::leela::testing {

Loader LoaderTest::open_graph(const std::string& text) const {
  const Config config = parse_config(
      "data_loader { stage { name: 'files' file_path_provider { directory: '" + folder.string() +
          "' " + provider +
          " } } stage { name: 'sources' input: 'files' chunk_source_loader {} } " + text + " }",
      "test", {}, ModelSection::kOptional);
  return {config.loader, options};
}

Loader LoaderTest::open_chain(const std::vector<std::string>& blocks) const {
  std::string text;
  std::string input = "sources";
  for (size_t i = 0; i < blocks.size(); ++i) {
    text += "stage { name: '" + std::to_string(i) + "' input: '" + input + "' " + blocks[i] + " } ";
    input = std::to_string(i);
  }
  return open_graph(text + "output: '" + input + "'");
}

void LoaderTest::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories((folder / name).parent_path());
  ASSERT_TRUE(std::ofstream(folder / name, std::ios::binary) << bytes);
}

void LoaderTest::write_games(int first, int end, int plies) const {
  for (int tag = first; tag < end; ++tag) {
    write(std::to_string(tag) + ".gz", gzip(bytes_of(played_game(tag, plies))));
  }
}

std::string LoaderTest::tar_of(const std::vector<std::pair<std::string, std::string>>& members,
                               const char* format) {
  return tabiya::testing::archive_of(format, nullptr, members);
}

}  // namespace tabiya::leela::testing
