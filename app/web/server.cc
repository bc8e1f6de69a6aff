#include "tabiya/app/web/server.h"

#include <fmt/core.h>
#include <httplib.h>

#include <future>
#include <utility>

#include "tabiya/engine/base/error.h"

namespace tabiya::app {
namespace {

using httplib::Request;
using httplib::Response;
using Handled = httplib::Server::HandlerResponse;

constexpr const char* kLoopback = "127.0.0.1";
constexpr const char* kText = "text/plain; charset=utf-8";

/// Any port is accepted, since a tunnel may forward another one.
bool is_own(const std::string& host) {
  const std::string name = host.substr(0, host.find(':'));
  return name == kLoopback || name == "localhost";
}

httplib::Server::Handler adapted(const WebServer::Handler& handler) {
  return [handler](const Request& request, Response& response) {
    WebServer::Answer answer;
    try {
      answer = handler(request.body);
    } catch (const std::exception& error) {
      answer = {error.what(), kText, 500};
    }
    response.status = answer.status;
    response.set_content(answer.body, answer.type);
  };
}

}  // namespace

WebServer::WebServer() : server_(std::make_unique<httplib::Server>()) {
  // The library's default would let two servers share a port.
  server_->set_socket_options([](int socket) {
    const int yes = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes);
  });
  // With one request for each connection, the unread body of a refused one cannot pass for another.
  server_->set_keep_alive_max_count(1).set_keep_alive_timeout(1);
  server_->set_tcp_nodelay(true).set_payload_max_length(kMaxBodyBytes);
  server_->set_default_headers({{"Cache-Control", "no-store"},
                                {"X-Content-Type-Options", "nosniff"},
                                {"X-Frame-Options", "DENY"}});
  server_->set_pre_routing_handler([this](const Request& request, Response& response) {
    const std::string host = request.get_header_value("Host");
    const bool has_body = request.method != "GET" && request.method != "HEAD";
    if (!is_own(host) ||
        (request.has_header("Origin") && request.get_header_value("Origin") != "http://" + host)) {
      response.status = 403;
      response.set_content("This server answers only its own page, at " + address() + '\n', kText);
    } else if (request.has_header("Transfer-Encoding") || request.has_header("Content-Encoding") ||
               (has_body && !request.has_header("Content-Length"))) {
      // The library limits only a plain body whose length is stated.
      response.status = 411;
    } else {
      return Handled::Unhandled;
    }
    return Handled::Handled;
  });
}

WebServer::~WebServer() = default;

bool WebServer::bind(int port) {
  port_ = port == 0 ? server_->bind_to_any_port(kLoopback) : port;
  const bool is_bound = port == 0 ? port_ > 0 : server_->bind_to_port(kLoopback, port);
  // After a failure, newer versions of the library refuse every port until stop() is called.
  if (!is_bound) server_->stop();
  return is_bound;
}

std::string WebServer::address() const { return fmt::format("http://{}:{}/", kLoopback, port_); }

void WebServer::get(const std::string& path, const Handler& handler) {
  server_->Get(path, adapted(handler));
}

void WebServer::post(const std::string& path, const Handler& handler) {
  server_->Post(path, adapted(handler));
}

void WebServer::serve(const std::atomic<bool>& stop) {
  auto listening = std::async(std::launch::async, [this] { return server_->listen_after_bind(); });
  bool is_stopping = false;
  // A signal handler can only set the flag.
  while (listening.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready) {
    if (stop && server_->is_running() && !std::exchange(is_stopping, true)) server_->stop();
  }
  if (!is_stopping) throw Error(address() + ": the server can accept no more connections");
}

}  // namespace tabiya::app
