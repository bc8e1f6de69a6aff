#pragma once

#include <sys/types.h>

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/io/descriptor.h"

namespace tabiya::app {

/// The daemon or `train`, as this program's child. If it outlives this object it loses its pipes,
/// and so saves and stops. Nothing here waits.
class DaemonChild {
 public:
  explicit DaemonChild(const std::vector<std::string>& arguments);

  void send(const std::string& line) const;
  void signal(int number) const;
  /// The whole lines that have come since the last call.
  std::vector<std::string> messages() { return out_.read_lines(); }
  std::vector<std::string> log() { return err_.read_lines(); }
  /// Returns the status from waitpid(), once the daemon has ended.
  std::optional<int> status();

 private:
  struct Pipe {
    Pipe();
    explicit Pipe(std::array<int, 2> ends)
        : reader(std::in_place, ends[0]), writer(std::in_place, ends[1]) {}
    std::vector<std::string> read_lines();

    std::optional<Descriptor> reader;
    std::optional<Descriptor> writer;
    std::string unfinished;
  };

  Pipe in_;
  Pipe out_;
  Pipe err_;
  pid_t id_ = 0;
  std::optional<int> status_;
};

}  // namespace tabiya::app
