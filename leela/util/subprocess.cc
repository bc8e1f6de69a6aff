#include "tabiya/leela/util/subprocess.h"

#include <fmt/core.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "tabiya/engine/base/error.h"
#include "tabiya/engine/io/file.h"
#include "tabiya/engine/io/safetensors.h"

namespace tabiya::leela {

pid_t spawn(std::vector<std::string> words, std::array<int, 3> streams, bool detached,
            const std::string& fix) {
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int stream = 0; stream < 3; ++stream)
    posix_spawn_file_actions_adddup2(&actions, streams[stream], stream);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, detached ? POSIX_SPAWN_SETSID : 0);
  std::vector<char*> argv(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) argv[i] = words[i].data();
  pid_t child = 0;
  const int error = posix_spawnp(&child, argv[0], &actions, &attributes, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw Error(fmt::format("cannot run {}: {}", words[0], std::strerror(error)), fix);
  return child;
}

std::string filter_through(const std::vector<std::string>& words, const std::string& input,
                           const std::string& fix) {
  constexpr int64_t kMaxBytes = int64_t{1} << 30;
  const Descriptor in(memfd_create("input", MFD_CLOEXEC));
  const Descriptor out(memfd_create("output", MFD_CLOEXEC));
  if (::pwrite(in.get(), input.data(), input.size(), 0) != std::ssize(input)) {
    throw Error(fmt::format("cannot pass {} its input: {}", words[0], std::strerror(errno)));
  }
  const pid_t child = spawn(words, {in.get(), out.get(), STDERR_FILENO}, /*detached=*/false, fix);
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != 0)
    throw Error(words[0] + " has failed", fix);
  return read_file(fmt::format("/proc/self/fd/{}", out.get()), kMaxBytes);
}

PythonHelper::PythonHelper(std::string flag, std::string extra, const std::string& argument)
    : flag_(std::move(flag)), extra_(std::move(extra)) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw Error(fmt::format("{}: cannot start Python: {}", flag_, std::strerror(errno)));
  socket_.emplace(ends[0]);
  const Descriptor theirs(ends[1]);
  const char* python = std::getenv("TABIYA_PYTHON");
  child_ =
      spawn({python != nullptr ? python : "python3", "-Pm", "tabiya._helpers", extra_, argument},
            {theirs.get(), STDERR_FILENO, STDERR_FILENO}, /*detached=*/true, fix());
}

PythonHelper::~PythonHelper() {
  kill(child_, SIGKILL);  // This is safe, since the helper writes no file.
  waitpid(child_, nullptr, 0);
}

std::string PythonHelper::fix() const {
  return fmt::format(
      "install tabiya's Python package with the extra [{}], and run the tabiya that comes with it",
      extra_);
}

void PythonHelper::write(const NamedTensors& tensors) {
  const std::string bytes = serialize_safetensors(tensors);
  const uint64_t size = bytes.size();
  for (std::string_view left : {std::string_view(reinterpret_cast<const char*>(&size), sizeof size),
                                std::string_view(bytes)}) {
    while (!left.empty()) {
      const ssize_t sent = send(socket_->get(), left.data(), left.size(), MSG_NOSIGNAL);
      if (sent < 0) return;  // read() will report the reason.
      left.remove_prefix(sent);
    }
  }
}

std::string PythonHelper::receive(size_t size) {
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t got = recv(socket_->get(), &bytes[done], size - done, 0);
    if (got <= 0) throw Error(flag_ + ": Python has ended without an answer", fix());
    done += got;
  }
  return bytes;
}

NamedTensors PythonHelper::read() {
  uint64_t size = 0;
  std::memcpy(&size, receive(sizeof size).data(), sizeof size);
  NamedTensors tensors = parse_safetensors(receive(size), flag_);
  if (!tensors.contains("error")) return tensors;
  const std::vector<uint8_t> text = tensors.at("error").to_vector<uint8_t>();
  throw Error(flag_ + ": " + std::string(text.begin(), text.end()));
}

}  // namespace tabiya::leela
