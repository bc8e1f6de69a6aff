#include "tabiya/leela/run/metrics/metric_log.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <deque>

#include "tests/leela/run/helpers.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::run_testing {
namespace {

TEST(MetricLog, CutsOnlyAtARecordOfALaterStep) {
  const std::string kept =
      "\xEF\xBB\xBF{\"step\":1,\"time\":1}\n\n# a note\n{\"step\": 2, \"time\": 1}\r\n"
      "{\"loss\": 3, \"step\": 3.0}\n";
  for (const std::string rest : {"", "{\"loss\": 1, \"step\": 4}\n\n", "{\"step\":2"}) {
    const testing::TempDir dir;
    write_file(dir / "log/metrics.jsonl", kept + rest);
    EXPECT_EQ(MetricLog(dir / "log").cut_after(3, dir / "aside"), !rest.empty());
    EXPECT_EQ(bytes_of(dir / "log/metrics.jsonl"), kept);
    if (rest.empty()) continue;
    EXPECT_EQ(bytes_of(dir / "aside/metrics.jsonl"), rest);
  }
}

TEST(MetricLog, ThereMayBeMoreThanTheLimitOnOpenFiles) {
  constexpr int kLimit = 64;
  rlimit usual{};
  ASSERT_EQ(::getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit low = {kLimit, usual.rlim_max};
  const testing::TempDir dir;
  std::deque<MetricLog> logs;
  ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &low), 0);
  EXPECT_NO_THROW({
    for (int i = 0; i < 2 * kLimit; ++i) logs.emplace_back(dir / std::to_string(i)).append(1, {});
  });
  ::setrlimit(RLIMIT_NOFILE, &usual);
}

TEST(MetricLog, KeepsAWholeLastRecordThatHasNoLineEnd) {
  const testing::TempDir dir;
  write_file(dir / "metrics.jsonl", R"({"step": 1, "time": 1})");
  MetricLog log(dir.path());
  EXPECT_FALSE(log.cut_after(1, dir / "aside"));
  log.append(2, {});
  EXPECT_THAT(bytes_of(dir / "metrics.jsonl"),
              ::testing::StartsWith("{\"step\": 1, \"time\": 1}\n{\"step\":2,"));
}

}  // namespace
}  // namespace tabiya::leela::run_testing
