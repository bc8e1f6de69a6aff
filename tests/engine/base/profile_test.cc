#include "tabiya/engine/base/profile.h"

#include <nlohmann/json.hpp>

#include "tabiya/engine/ops/matmul.h"
#include "tests/support/tensors.h"

namespace tabiya::testing {
namespace {

TEST(Profile, CountsTheKernelsOfAllThreadsWhileItIsOn) {
  const ScopedThreads threads(3);
  const Tensor a = noise(1, {2, 3});
  const Tensor b = noise(2, {3, 5});
  for (int round = 0; round < 2; ++round) {
    matmul(a, b);
    start_profile();
    run_workers(3, [&](int) { matmul(a, b); });
    const Profile profile = finish_profile();

    ASSERT_EQ(profile.totals.size(), 1);
    const Profile::Total& total = profile.totals[0];
    EXPECT_STREQ(total.activity.name, "matmul");
    EXPECT_EQ(total.activity.sizes, (std::array<int64_t, 3>{2, 3, 5}));
    EXPECT_EQ(total.activity.flops, 3 * 2 * (2 * 3 * 5));
    EXPECT_EQ(total.calls, 3);
    EXPECT_LE(total.thread_seconds, profile.seconds * profile.threads);

    const auto events = nlohmann::json::parse(profile.trace_json()).at("traceEvents");
    ASSERT_EQ(events.size(), 3);
    EXPECT_EQ(events[0]["name"], "matmul");
    EXPECT_NE(events[0]["tid"], events[1]["tid"]);
  }
}

}  // namespace
}  // namespace tabiya::testing
