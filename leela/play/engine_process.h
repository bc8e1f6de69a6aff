#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "tabiya/engine/io/descriptor.h"

namespace tabiya::leela {

/// Splits a command into its words at spaces, outside quotes. Nothing is expanded, and the path of
/// an existing file is one word. Throws an Error if a quote is not closed, or there is no word.
std::vector<std::string> command_words(const std::string& command);

/// Another program, with which lines of text are exchanged.
class EngineProcess {
 public:
  /// Starts it with no shell. Throws an Error if that fails.
  explicit EngineProcess(const std::vector<std::string>& command);
  /// Closes the program's input, and kills it if it does not end soon.
  ~EngineProcess();
  EngineProcess(const EngineProcess&) = delete;
  EngineProcess& operator=(const EngineProcess&) = delete;

  /// Never waits. If the program does not take the line, no answer to it will come.
  void send(const std::string& line);
  /// The next line, or nothing if the program has ended or none is complete within that time. A
  /// line is cut off after 64 KiB.
  std::optional<std::string> receive(double seconds);
  bool has_ended() const { return has_ended_; }
  /// The last line that the program wrote to stderr, which may say why it has ended.
  std::string last_error() const;

 private:
  void read_available(int milliseconds);

  std::optional<Descriptor> socket_;
  std::optional<Descriptor> error_socket_;
  pid_t child_ = 0;
  bool has_ended_ = false;
  std::string output_;
  std::string errors_;
};

}  // namespace tabiya::leela
