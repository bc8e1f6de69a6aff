// `make sanitize-threads` runs these under ThreadSanitizer.

#include "tabiya/engine/extras/dnn/queue.h"

#include <atomic>
#include <future>
#include <thread>

#include "tabiya/engine/backends/backend.h"
#include "tabiya/engine/ops/arithmetic.h"
#include "tabiya/engine/ops/layout.h"
#include "tests/support/each_device.h"

namespace tabiya::testing {
namespace {

using namespace dnn;
using namespace std::chrono_literals;
using enum Status::Code;

/// y += x
Request adding(const Tensor& x, const Tensor& y) { return {.x = x, .y = y, .blend = {1, 1}}; }

/// Keeps a queue's thread in a callback until the end of the scope.
class Hold {
 public:
  explicit Hold(Queue& queue) {
    const auto here = std::this_thread::get_id();
    const Tensor x = Tensor::zeros({1 << 16});
    // A request that has already ended calls back on this thread, so it can take several tries.
    for (bool held = false; !held;) {
      const auto called = std::make_shared<std::promise<bool>>();
      queue.submit(adding(x, x)).then([called, here, released = released_](const Status&) {
        const bool on_queue = std::this_thread::get_id() != here;
        called->set_value(on_queue);
        if (on_queue) released.wait();
      });
      held = called->get_future().get();
    }
  }
  ~Hold() { release_.set_value(); }
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;

 private:
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future();
};

using QueueOn = EachDevice;
ON_EACH_DEVICE(QueueOn);

TEST_P(QueueOn, RunsInOrderAndGoesOnAfterAFailure) {
  Queue queue(device);
  const Tensor a = on(array({1})), b = on(array({1}));
  for (int i = 0; i < 10; ++i) {
    queue.submit(adding(a, b));
    queue.submit(adding(a, on(array({1, 2}))));
    queue.submit(adding(b, a));
  }
  const Status bad = queue.submit({.operation = LrnOptions{}, .x = a, .y = b}).wait();
  EXPECT_EQ(bad.code, kInvalidArgument);
  EXPECT_TRUE(bad.message.starts_with("lrn_fwd: x must be")) << bad.message;
  EXPECT_EQ(a.item<int>(), 17711);  // Fibonacci's 22nd.
}

TEST(Queue, SubmitDoesNotWaitAndATimeoutDoesNotCancel) {
  Queue queue, other;
  const Tensor y = array({1});
  std::optional<Completion> done;
  {
    const Hold hold(queue);
    queue.submit(adding(array({10}), y));
    done = queue.submit(adding(array({100}), y));
    EXPECT_FALSE(done->poll().has_value());
    EXPECT_EQ(done->wait(1ms).code, kTimeout);
    EXPECT_TRUE(other.submit(adding(array({1}), array({1}))).wait().ok());
  }
  EXPECT_TRUE(done->wait(std::chrono::hours::max()).ok());
  EXPECT_TRUE(done->poll()->ok());
  EXPECT_EQ(y.item<int>(), 111);
  EXPECT_EQ(y.storage().use_count(), 1);
}

TEST(Queue, EachRequestFromManyThreadsEndsExactlyOnce) {
  constexpr int kThreads = 4, kEach = 200;
  // Large enough for the pool, which the two queues share.
  const Tensor one = Tensor::full({40'000}, 1), sums = Tensor::zeros({2, 40'000});
  std::atomic<int> accepted[2] = {}, closed = 0;
  Queue queues[2];
  {
    std::vector<std::jthread> threads;
    threads.reserve(kThreads);
    for (int thread = 0; thread < kThreads; ++thread) {
      threads.emplace_back([&, thread] {
        for (int i = 0; i < kEach; ++i) {
          const int which = i % 2;
          const Request request = adding(one, pick(sums, 0, which));
          if (thread < 2 && i == kEach / 2) queues[1].close();
          const Completion done =
              thread % 2 == 0 ? queues[which].submit(request)
                              : queues[which].submit(graph_of(request), bindings_of(request));
          done.then([&, which](const Status& status) {
            ++(status.code == kClosed ? closed : accepted[which]);
          });
        }
      });
    }
  }
  for (Queue& queue : queues) queue.close();
  EXPECT_EQ(accepted[0], kThreads * kEach / 2);
  EXPECT_EQ(accepted[1] + closed, kThreads * kEach / 2);
  EXPECT_GE(closed, kEach / 2);
  for (const int which : {0, 1})
    EXPECT_TRUE(identical(pick(sums, 0, which), one * accepted[which].load()));
}

TEST(Queue, ACallbackMayThrowSubmitOrDestroyTheQueue) {
  auto queue = std::make_unique<Queue>();
  const Tensor y = array({0});
  std::promise<Completion> later;
  {
    const Hold hold(*queue);
    const Completion first = queue->submit(adding(array({1}), y));
    first.then([](const Status&) { throw std::runtime_error("lost"); });
    first.then([&](const Status&) {
      const Completion next = queue->submit(adding(y, y));
      queue.reset();
      later.set_value(next);
    });
  }
  EXPECT_TRUE(later.get_future().get().wait().ok());
  EXPECT_EQ(y.item<int>(), 2);
}

TEST(Queue, AnIntegerGraphIsUnsupported) {
  const Graph graph{"ints", {{1, DType::kI32, {1}, {1}}}, {Pointwise{.x = 1, .y = 1}}};
  validate(graph);
  EXPECT_EQ(Queue().submit(graph, {{1, array({1}, DType::kI32)}}).wait().code, kUnsupported);
}

TEST(StandInQueue, ReportsEachFailureOfAGpuAndRecovers) {
  const Device gpu = stand_in_gpu();
  StandInState& state = stand_in_state();
  Queue queue(gpu);
  const auto fresh = [&] { return Tensor::zeros({2, 300}, DType::kF16, gpu); };
  const Request softmax{.operation = Softmax{}, .x = fresh(), .y = fresh()};
  const auto status = [&](const Request& request) { return queue.submit(request).wait(); };
  const int64_t calls = state.cudnn_calls;
  EXPECT_TRUE(status(softmax).ok());
  EXPECT_TRUE(status({.operation = LrnOptions{}, .x = fresh(), .y = fresh()}).ok());
  EXPECT_EQ(state.cudnn_calls, calls + 2);
  EXPECT_EQ(status(adding(array({1}), array({1}))).code, kInvalidArgument);

  state.cudnn_status = 5000;
  EXPECT_EQ(status(softmax).code, kLibraryError);
  EXPECT_EQ(status(softmax).library, "cudnn");
  state.cudnn_status = 3001;
  EXPECT_EQ(status(softmax).code, kUnsupported);
  state.cudnn_status = 0;

  const int64_t bytes = std::exchange(state.total_bytes, 1);
  EXPECT_EQ(status(softmax).code, kOutOfMemory);
  state.total_bytes = bytes;
  EXPECT_TRUE(status(softmax).ok());

  const int64_t pinned_before = state.registered_bytes;
  const Tensor pinned = [&] {
    const TensorsForUpload for_upload(gpu);
    return Tensor::full({1 << 20}, 5);
  }();
  ASSERT_GT(state.registered_bytes, pinned_before);

  state.faulted = true;
  EXPECT_EQ(status(softmax).code, kDeviceLost);
  EXPECT_EQ(status(softmax).code, kDeviceLost);
  reopen(gpu);
  EXPECT_LE(state.registered_bytes, pinned_before) << "a reset leaves no block pinned";
  EXPECT_EQ(pinned.to_vector<float>().back(), 5);
  EXPECT_EQ(memory_of(gpu)->free, memory_of(gpu)->total);
  EXPECT_EQ(status(softmax).code, kStaleBuffer);
  EXPECT_THROW(softmax.y.to_vector<float>(), DeviceError);
  const Request again{.operation = Softmax{}, .x = fresh(), .y = fresh()};
  EXPECT_TRUE(status(again).ok());
  EXPECT_TRUE(near(again.y, Tensor::full({2, 300}, 1.0 / 300), 1e-5));
}

}  // namespace
}  // namespace tabiya::testing
