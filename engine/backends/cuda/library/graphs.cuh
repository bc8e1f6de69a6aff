#pragma once

// The variant graphs=replayed. Calls are held back until something needs their results. A run of
// calls that comes a second time, with the same addresses and values, is captured as a CUDA graph,
// and from then on it costs the host one launch. The few calls whose values change with each step,
// such as the update, run alone and end a run of calls.

#include <deque>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "tabiya/engine/backends/cuda/library/stream.cuh"

namespace tabiya::cuda {

/// One thread at a time may use it, and nothing else may use the stream before flush().
class Graphs {
 public:
  explicit Graphs(Stream& stream) : stream_(stream) {}

  /// Returns false if the library declines the call.
  bool run(const Call& call);
  /// Queues the calls that are held back.
  void flush();
  /// Flushes, and forgets all graphs.
  void clear();

  /// Tensors' memory. It is kept for reuse until the GPU runs out.
  std::byte* allocate(int64_t bytes);
  /// It also takes memory from the stream's pool, which it returns after the calls that are held.
  void release(std::byte* data);
  int64_t idle_bytes() const { return tensors_.idle_bytes(); }
  /// Forgets all graphs, and returns the idle memory to the stream's pool.
  void trim();

 private:
  /// Calls, with the tables that they point to.
  struct Held {
    std::vector<Call> calls;
    std::deque<std::vector<call::Step>> steps;
    std::deque<std::vector<call::Copy>> copies;
    std::string key;  ///< All of their fields.
  };

  void launch(const Held& held);
  cudaGraphExec_t capture(const std::vector<Call>& calls);

  Stream& stream_;
  Arena tensors_;
  Held held_;
  std::vector<std::byte*> held_releases_;
  /// A graph is null until its calls come again.
  std::unordered_map<std::string, cudaGraphExec_t> graphs_;
  std::unordered_set<std::string> accepted_convolutions_;
};

}  // namespace tabiya::cuda
