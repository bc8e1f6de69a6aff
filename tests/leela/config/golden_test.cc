#include <fstream>
#include <nlohmann/json.hpp>
#include "tabiya/leela/model/parameters.h"
#include "tests/leela/config/example.h"
#include "tests/support/shared_data.h"

namespace tabiya::leela::example {
namespace {

using namespace ::testing;

namespace fs = std::filesystem;

fs::path golden_dir() { return testing::shared_dir() / "data/golden/model"; }

nlohmann::json read_json(const fs::path& path) {
  return nlohmann::json::parse(std::ifstream(path));
}

std::vector<std::string> selected_by(const std::string& name, const Config& config) {
  const OptimizerSpec& optimizer = config.training.optimizer;
  std::map<std::string, Selector> selectors = {{"decay", optimizer.decayed},
                                               {"freeze", optimizer.frozen}};
  for (const L2LossSpec& loss : config.training.losses.l2) selectors[loss.key] = loss.selector;
  std::vector<std::string> paths;
  for (const ParameterUse& use : parameter_uses(config.model)) {
    const bool seen = use.seen_as == use.path || name.starts_with("regularization/");
    if (seen && selectors.at(name).selects(use.seen_as)) paths.push_back(use.seen_as);
  }
  return paths;
}

TEST(ConfigGolden, RateSchedules) {
  SKIP_WITHOUT_SHARED();
  const nlohmann::json golden = read_json(golden_dir() / "lr_schedules.json");
  ASSERT_FALSE(golden.at("schedules").empty());
  for (const nlohmann::json& entry : golden.at("schedules")) {
    const RateSchedule schedule =
        parse(edited("lr_schedule { lr: 0.001 }", entry.at("training"))).training.schedule;
    for (size_t i = 0; i < golden.at("steps").size(); ++i) {
      const int64_t step = golden.at("steps")[i];
      const double expected = entry.at("lr")[i];
      // The reference interpolates in fp32.
      EXPECT_NEAR(schedule.at(step), expected, 1e-5 * expected)
          << entry.at("name") << " at " << step;
    }
  }
}

TEST(ConfigGolden, ConfigsLoadAndSelectTheSameParameters) {
  SKIP_WITHOUT_SHARED();
  int selectors = 0;
  for (const fs::path& folder : fs::directory_iterator(golden_dir())) {
    if (!fs::exists(folder / "config.textproto")) continue;
    SCOPED_TRACE(folder);
    const Config config = load_config(folder / "config.textproto");
    EXPECT_EQ(parse(config.text).text, config.text);
    const nlohmann::json selected =
        read_json(folder / "expected.json").value("selected", nlohmann::json::object());
    for (const auto& [name, paths] : selected.items()) {
      EXPECT_THAT(selected_by(name, config),
                  UnorderedElementsAreArray(paths.get<std::vector<std::string>>()))
          << name;
      ++selectors;
    }
  }
  EXPECT_GT(selectors, 0);
}

TEST(ShippedConfigs, LoadWithNoWarningButThatOfMetrics) {
  int count = 0;
  for (const fs::path& file : fs::directory_iterator(testing::source_dir() / "configs")) {
    if (file.extension() != ".textproto") continue;
    const Config config = load_config(file);
    EXPECT_THAT(config.warnings, IsEmpty());
    EXPECT_THAT(config.training_warnings, Each(HasSubstr("not written yet")));
    ++count;
  }
  EXPECT_GE(count, 3);
}

}  // namespace
}  // namespace tabiya::leela::example
