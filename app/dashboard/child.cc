#include "tabiya/app/dashboard/child.h"

#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/leela/util/subprocess.h"

namespace tabiya::app {
namespace {

std::array<int, 2> new_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0)
    throw Error(std::string("cannot make a pipe: ") + std::strerror(errno));
  return ends;
}

}  // namespace

DaemonChild::Pipe::Pipe() : Pipe(new_pipe()) {}

std::vector<std::string> DaemonChild::Pipe::read_lines() {
  std::vector<std::string> lines;
  std::array<char, 1 << 16> bytes;
  const ssize_t count = ::read(reader->get(), bytes.data(), bytes.size());
  for (const char letter : std::string_view(bytes.data(), std::max<ssize_t>(count, 0))) {
    if (letter == '\n') {
      lines.push_back(std::exchange(unfinished, ""));
    } else {
      unfinished += letter;
    }
  }
  return lines;
}

DaemonChild::DaemonChild(const std::vector<std::string>& arguments) {
  std::vector<std::string> words = {std::filesystem::read_symlink("/proc/self/exe")};
  words.insert(words.end(), arguments.begin(), arguments.end());
  id_ = leela::spawn(words, {in_.reader->get(), out_.writer->get(), err_.writer->get()},
                     /*detached=*/true, "start the program again");
  in_.reader.reset();
  out_.writer.reset();
  err_.writer.reset();
  for (const auto* end : {&in_.writer, &out_.reader, &err_.reader})
    fcntl((*end)->get(), F_SETFL, O_NONBLOCK);
}

void DaemonChild::send(const std::string& line) const {
  // A daemon that does not read has ended, and that is shown.
  [[maybe_unused]] const ssize_t written = ::write(in_.writer->get(), line.data(), line.size());
}

void DaemonChild::signal(int number) const {
  if (!status_) kill(id_, number);
}

std::optional<int> DaemonChild::status() {
  int status = 0;
  if (!status_ && waitpid(id_, &status, WNOHANG) == id_) status_ = status;
  return status_;
}

}  // namespace tabiya::app
