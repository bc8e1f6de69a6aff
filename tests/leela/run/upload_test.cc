#include <arpa/inet.h>
#include <gmock/gmock.h>
#include <poll.h>
#include <sys/socket.h>

#include <deque>

#include "tabiya/engine/io/descriptor.h"
#include "tabiya/leela/checkpoint/folder.h"
#include "tabiya/leela/run/init.h"
#include "tabiya/leela/run/run.h"
#include "tabiya/leela/run/uploader.h"
#include "tabiya/leela/util/http.h"
#include "tests/leela/run/helpers.h"
#include "tests/leela/run/small_run.h"
#include "tests/support/temp_dir.h"

namespace tabiya::leela::run_testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct Reply {
  Reply(int code, std::string text = "", std::string more_headers = "")
      : status(code), body(std::move(text)), headers(std::move(more_headers)) {}

  int status;           ///< For 0 the server says nothing.
  std::string body;     ///< If it is empty, the server repeats the start of the request.
  std::string headers;  ///< Each with its line end.
};

Reply redirect(int status, const std::string& target) {
  return {status, "moved", "Location: " + target + "\r\n"};
}

/// A server on the loopback. It gives these replies in turn, and then status 200. It waits for
/// `pause` before it reads each 4 KiB.
class Server {
 public:
  explicit Server(std::deque<Reply> replies, std::chrono::milliseconds pause = {})
      : replies_(std::move(replies)), pause_(pause) {
    const int buffer_bytes = 4096;
    if (pause.count() > 0)
      setsockopt(socket_.get(), SOL_SOCKET, SO_RCVBUF, &buffer_bytes, sizeof buffer_bytes);
    sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    auto* any = reinterpret_cast<sockaddr*>(&address);
    EXPECT_EQ(bind(socket_.get(), any, size) | listen(socket_.get(), 8) |
                  getsockname(socket_.get(), any, &size),
              0);
    url = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port)) + "/upload";
    thread_ = std::jthread([this](const std::stop_token& stop) {
      for (pollfd caller = {.fd = socket_.get(), .events = POLLIN}; !stop.stop_requested();) {
        if (poll(&caller, 1, 10) > 0) answer(Descriptor(accept(socket_.get(), nullptr, nullptr)));
      }
    });
  }

  std::vector<std::string> requests() {
    const std::lock_guard lock(mutex_);
    return requests_;
  }

  std::string url;

 private:
  void answer(const Descriptor& caller) {
    std::string request;
    std::array<char, 4096> bytes;
    const auto read_more = [&] {
      std::this_thread::sleep_for(pause_);
      const ssize_t count = recv(caller.get(), bytes.data(), bytes.size(), 0);
      request.append(bytes.data(), std::max<ssize_t>(count, 0));
      return count > 0;
    };
    while (!request.ends_with("--\r\n")) {
      if (!read_more() || request[0] != 'P') return;  // It speaks no TLS.
    }
    const Reply given = replies_.empty() ? Reply(200) : replies_.front();
    if (!replies_.empty()) replies_.pop_front();
    {
      const std::lock_guard lock(mutex_);
      requests_.push_back(request);
    }
    while (given.status == 0 && read_more()) continue;
    const std::string reply = "HTTP/1.1 " + std::to_string(given.status) + " X\r\n" +
                              given.headers + "Connection: close\r\n\r\n" +
                              (given.body.empty() ? request.substr(0, 450) : given.body);
    send(caller.get(), reply.data(), reply.size(), MSG_NOSIGNAL);
  }

  std::deque<Reply> replies_;
  std::chrono::milliseconds pause_;
  Descriptor socket_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
  std::mutex mutex_;
  std::vector<std::string> requests_;
  std::jthread thread_;
};

class Upload : public ::testing::Test {
 protected:
  Upload() {
    setenv("UPLOAD_PWD", "s3cret", 1);
    setenv("no_proxy", "127.0.0.1", 1);
    config.training.checkpoint_path = dir / "run";
    config.training.steps_per_epoch = 2;
    config.exports.destinations = {dir / "{step}.pb.gz"};
    init_run(config, {}, heard);
  }

  leela::Run start(const Server& server, int64_t retries) {
    config.exports.upload = {7, server.url, timeout, retries, 0.01, retries_until_superseded};
    return {config, {.stop = &stop, .publishes = true}, source, heard};
  }
  static void tend_until(leela::Run& run, const std::vector<std::string>& lines,
                         const std::string& text) {
    for (int tries = 0; !::testing::Value(lines, Contains(HasSubstr(text))); ++tries) {
      ASSERT_LT(tries, 30'000) << text;
      std::this_thread::sleep_for(std::chrono::milliseconds(2));
      run.poll();
    }
  }

  tabiya::testing::TempDir dir;
  Config config = parse_config(kConfig, "test.textproto");
  double timeout = 60;
  bool retries_until_superseded = false;
  std::atomic<bool> stop = false;
  CountingSource source;
  Recorder heard;
};

TEST_F(Upload, SendsEachWholeEpochRetriesAndKeepsThePasswordOutOfTheLog) {
  Server server({Reply(503)});
  leela::Run run = start(server, 1);
  run.train_epoch();
  tend_until(run, heard.notices, "uploaded the net of step 2");
  heard.on_step = [&](const StepEvent&) { stop = true; };
  EXPECT_FALSE(run.train_epoch());
  run.close();

  ASSERT_EQ(server.requests().size(), 2);
  const auto part = [](const std::string& name, const std::string& value) {
    return HasSubstr("name=\"" + name + "\"\r\n\r\n" + value + "\r\n");
  };
  EXPECT_THAT(
      server.requests()[1],
      AllOf(HasSubstr("POST /upload "), part("pwd", "s3cret"), part("training_id", "7"),
            part("layers", "1"), part("filters", "8"),
            HasSubstr("name=\"file\"; filename=\"file\""), HasSubstr(bytes_of(dir / "2.pb.gz"))));
  EXPECT_THAT(heard.warnings, ElementsAre(AllOf(HasSubstr("status 503"), HasSubstr("***"),
                                                Not(HasSubstr("s3cret")))));
  EXPECT_THAT(heard.notices, Each(Not(HasSubstr("s3cret"))));
  EXPECT_THAT(heard.exports, ElementsAre(2));
}

TEST_F(Upload, ATimeOutLeavesTheNewestNetForTheNextStart) {
  Server server({Reply(0), Reply(403)});
  timeout = 1;
  {
    leela::Run run = start(server, 0);
    run.train_epoch();
    tend_until(run, heard.warnings, "timed out");
    run.train_epoch();
    tend_until(run, heard.warnings, "status 403");
    run.close();
  }
  EXPECT_THAT(pending_uploads(dir / "run"), ElementsAre(4));
  timeout = 60;
  {
    leela::Run run = start(server, 0);
    tend_until(run, heard.notices, "uploaded the net of step 4");
  }
  EXPECT_THAT(pending_uploads(dir / "run"), IsEmpty());
  EXPECT_EQ(server.requests().size(), 3);
}

TEST_F(Upload, TrainSendsNothingAndGoingBackSetsAPendingNetAside) {
  Server server({});
  config.exports.upload = {7, server.url, timeout, 0, 1};
  write_file(upload_file(dir / "run", 2), "net");
  leela::Run(config, {}, source, heard).train();
  const leela::Run back(config, {.from_step = 0, .publishes = true}, source, heard);
  EXPECT_THAT(pending_uploads(dir / "run/trash/1"), ElementsAre(2));
  EXPECT_THAT(server.requests(), IsEmpty());
}

TEST_F(Upload, ANetThatTheServerHasAlreadyIsDelivered) {
  Server server({Reply(400, "Network already exists")});
  {
    leela::Run run = start(server, 0);
    run.train_epoch();
    tend_until(run, heard.notices, "uploaded the net of step 2");
  }
  EXPECT_THAT(heard.warnings, IsEmpty());
  EXPECT_THAT(pending_uploads(dir / "run"), IsEmpty());
}

TEST_F(Upload, AttemptsOutlastAnOutageAndAWebPageIsNoSuccess) {
  Server server({Reply(503), Reply(200, "<HTML>Log in"), Reply(200, "<!DOCTYPE html><p>Log in")});
  retries_until_superseded = true;
  leela::Run run = start(server, 0);
  run.train_epoch();
  tend_until(run, heard.notices, "uploaded the net of step 2");
  EXPECT_EQ(server.requests().size(), 4);
}

TEST_F(Upload, ANewerNetEndsThoseAttempts) {
  Server server({Reply(503)});
  config.exports.upload = {7, server.url, timeout, 0, 3600, /*retries_until_superseded=*/true};
  leela::Run run(config, {.publishes = true}, source, heard);
  run.train_epoch();
  tend_until(run, heard.warnings, "trying again in 3600s");
  run.train_epoch();
  tend_until(run, heard.notices, "uploaded the net of step 4");
  EXPECT_THAT(heard.notices, Contains(HasSubstr("step 2 will not be uploaded")));
}

TEST_F(Upload, FollowsARedirectOnlyWithinItsServer) {
  Server other({});
  Server server({redirect(308, "/moved"), Reply(200), redirect(307, other.url)});
  leela::Run run = start(server, 0);
  run.train_epoch();
  tend_until(run, heard.notices, "uploaded the net of step 2");
  EXPECT_THAT(server.requests().at(1), AllOf(HasSubstr("POST /moved "), HasSubstr("s3cret")));
  run.train_epoch();
  tend_until(run, heard.warnings, "a redirect to " + other.url + " is not followed");
  EXPECT_THAT(heard.warnings, Contains(HasSubstr("in the clear")));
  EXPECT_THAT(other.requests(), IsEmpty());
}

TEST_F(Upload, AFailureOfHttpsSaysHowToChooseHttpAndDoesNotFallBack) {
  Server server({});
  const std::string plain = server.url;
  server.url.insert(4, "s");
  leela::Run run = start(server, 0);
  run.train_epoch();
  tend_until(run, heard.warnings, "set export.upload_url to \"" + plain + "\"");
  EXPECT_THAT(server.requests(), IsEmpty());
}

TEST_F(Upload, GoesThroughAnUpperCaseProxyUnlessTheHostIsExempt) {
  Server proxy({});
  Server server({});
  unsetenv("http_proxy");
  unsetenv("NO_PROXY");
  setenv("HTTP_PROXY", proxy.url.c_str(), 1);
  write_file(dir / "net", "net");
  EXPECT_EQ(post_form(server.url, {.file = dir / "net"}, timeout, {}).status, 200);
  unsetenv("no_proxy");
  EXPECT_EQ(post_form(server.url, {.file = dir / "net"}, timeout, {}).status, 200);
  unsetenv("HTTP_PROXY");
  EXPECT_EQ(server.requests().size(), 1);
  EXPECT_THAT(proxy.requests(), ElementsAre(HasSubstr("POST " + server.url)));
}

TEST_F(Upload, AnErrorHidesThePasswordOfAProxy) {
  Server server({});
  write_file(dir / "net", "net");
  unsetenv("no_proxy");
  unsetenv("NO_PROXY");
  for (const char* proxy : {"http://me:hid/den@127.0.0.1:1", "typo://me:hidden@127.0.0.1:1"}) {
    setenv("http_proxy", proxy, 1);
    EXPECT_THAT(post_form(server.url, {.file = dir / "net"}, timeout, {}).text,
                AllOf(HasSubstr("proxy"), Not(HasSubstr("hid"))));
  }
  unsetenv("http_proxy");
  EXPECT_THAT(server.requests(), IsEmpty());
}

TEST_F(Upload, ASlowLineIsNoStall) {
  // The transfer takes at least 3 seconds.
  Server server({}, std::chrono::milliseconds(20));
  write_file(dir / "net", std::string(150 << 12, 'x'));
  EXPECT_EQ(post_form(server.url, {.file = dir / "net"}, 1.5, {}).status, 200);
}

TEST_F(Upload, ThePasswordIsSoughtAboveTheConfigAtEachAttempt) {
  unsetenv("UPLOAD_PWD");
  config.source = dir / "configs/new/run.textproto";
  write_file(dir / "configs/.env", "OTHER=1\n");
  Server server({});
  retries_until_superseded = true;
  leela::Run run = start(server, 0);
  run.train_epoch();
  tend_until(run, heard.warnings, "UPLOAD_PWD is not set");
  write_file(dir / ".env", "UPLOAD_PWD=late\n");
  tend_until(run, heard.notices, "uploaded the net of step 2");
  EXPECT_THAT(server.requests(), ElementsAre(HasSubstr("\r\nlate\r\n")));
}

TEST_F(Upload, ThePasswordMayComeFromADotEnvFile) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::current_path(dir.path());
  write_file(".env", "UPLOAD_PWD=other\n");
  EXPECT_EQ(upload_password("run.textproto"), "s3cret");
  unsetenv("UPLOAD_PWD");
  for (const char* text :
       {"UPLOAD_PWD=a#b", "\xEF\xBB\xBFUPLOAD_PWD=a#b\r\n",
        "# note\nA=1\nexport UPLOAD_PWD = \"a#b\" # why\n",
        "UPLOAD_PWD=old\nUPLOAD_PWD='a#b'\n#UPLOAD_PWD=c\n", "UPLOAD_PWD=a#b  # why\r\n"}) {
    write_file(".env", text);
    EXPECT_EQ(upload_password("run.textproto"), "a#b") << text;
  }
  for (const auto& [text, cause] : {std::pair(std::string("UPLOAD_PWD=${A}"), "not expanded"),
                                    {"\nUPLOAD_PWD=\"a", ".env:2: "},
                                    {std::string("U\0P\0", 4), "NUL bytes"}}) {
    write_file(".env", text);
    EXPECT_THAT(error_of([] { upload_password("run.textproto"); }), HasSubstr(cause));
  }
  std::filesystem::current_path(before);
}

TEST(UploadRedirect, NeverLeadsToAnotherHostOrDownToHttp) {
  EXPECT_TRUE(is_safe_redirect("https://a.invalid/x", "https://A.invalid:443/y"));
  EXPECT_TRUE(is_safe_redirect("http://a.invalid/x", "https://a.invalid/x"));
  for (const char* target : {"http://a.invalid/x", "http://a.invalid:443/x", "https://b.invalid/x",
                             "https://a.invalid.b.invalid/", "https://a.invalid@b.invalid/",
                             "https://a.invalid:444/", "ftp://a.invalid/", "file:///x", ""}) {
    EXPECT_FALSE(is_safe_redirect("https://a.invalid/x", target)) << target;
  }
}

TEST(UploadReply, IsOneLineWithNoSpellingOfThePassword) {
  EXPECT_EQ(
      reply_for_log("hunter\"2&x, hunter\\\"2&x,\nhunter&quot;2&amp;x, hunter%222%26x, hunt\n",
                    "hunter\"2&x"),
      "***, ***, ***, ***, hunt");
  EXPECT_EQ(reply_for_log("no !?", "!?"), "no ***");
  EXPECT_EQ(reply_for_log("pwd=%D0%BF%d0%b0+1%21&id=2", "па 1!"), "pwd=***&id=2");
  for (const auto& [spelling, password] : {std::pair("hun%2540ter2", "hun@ter2"),
                                           {R"(hun\xc3\xa4ter2)", "hunäter2"},
                                           {R"(hun\x2Fter2)", "hun/ter2"},
                                           {R"(hun\tter2)", "hun\tter2"},
                                           {R"(hun\\\"ter2)", "hun\"ter2"}}) {
    EXPECT_EQ(reply_for_log(std::string("bad ") + spelling + ".", password), "bad ***.");
  }
}

TEST(UploadReply, IsCutBeforeItIsSearchedButNeverInsideThePassword) {
  EXPECT_EQ(reply_for_log(std::string(1 << 20, 'x'), "a b"), std::string(500, 'x'));
  const std::string password(3000, 'p');
  EXPECT_EQ(reply_for_log(password + " " + password, password), "*** ***");
}

}  // namespace
}  // namespace tabiya::leela::run_testing
