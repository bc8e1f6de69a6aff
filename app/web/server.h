#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <string>

namespace httplib {
class Server;
}

namespace tabiya::app {

/// An HTTP server for this machine's browser alone. It listens on loopback, answers only the paths
/// that it is given, and refuses a foreign Host or Origin and a large request.
class WebServer {
 public:
  static constexpr size_t kMaxBodyBytes = 32 << 10;

  struct Answer {
    std::string body;
    const char* type = "text/html; charset=utf-8";
    int status = 200;
  };
  /// It gets the request's body. Several threads may call it at once.
  using Handler = std::function<Answer(const std::string&)>;

  WebServer();
  ~WebServer();

  /// Port 0 takes a free one. Returns false if the port cannot be had.
  bool bind(int port);
  std::string address() const;
  /// `path` is a regular expression.
  void get(const std::string& path, const Handler& handler);
  void post(const std::string& path, const Handler& handler);
  /// Returns once `stop` is true.
  void serve(const std::atomic<bool>& stop);

 private:
  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
};

}  // namespace tabiya::app
