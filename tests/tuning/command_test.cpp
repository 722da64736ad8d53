// `graft tune` and `graft worker` as processes that get killed, and a real NATS server on loopback.
#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <optional>
#include <thread>

#include "models.hpp"

namespace graft::test {
namespace {

using Words = std::vector<std::string>;

Words operator+(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

template <class Condition>
bool eventually(const Condition& condition) {
  for (int attempt = 0; attempt < 6000; ++attempt) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
}

// A program that runs while the test goes on, and no longer.
class Background {
 public:
  explicit Background(Words words) {
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, out_.c_str(), O_WRONLY, 0);
    posix_spawn_file_actions_addopen(&files, STDERR_FILENO, err_.c_str(), O_WRONLY, 0);
    // A shell starts a job in the background with SIGINT ignored.
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    const int error = posix_spawn(&process_, argv[0], &files, &attributes, argv.data(), environ);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    if (error != 0) throw std::system_error(error, std::generic_category(), words[0]);
  }
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background() {
    if (process_ != 0) finish(SIGKILL);
  }

  std::string err() const { return read_file(err_); }

  // Returns the rest of the first line that has the text.
  std::string await(const std::string& text) const {
    Lines found;
    const auto has_line = [&] {
      const std::string all = err();
      return !(found = those_with(lines_of(all.substr(0, all.rfind('\n') + 1)), text)).empty();
    };
    if (!eventually(has_line)) throw std::runtime_error(concat("no '", text, "' in: ", err()));
    return found[0].substr(found[0].find(text) + text.size());
  }

  CommandResult finish(int signal = 0) {
    kill(process_, signal);
    int status = 0;
    waitpid(std::exchange(process_, 0), &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), read_file(out_),
            err()};
  }

 private:
  TemporaryFolder folder_;
  std::string out_ = folder_.write("out", "");
  std::string err_ = folder_.write("err", "");
  pid_t process_ = 0;
};

// Whether the processes that the backend has spoken from have all ended.
bool have_workers_ended(const std::string& log) {
  return std::ranges::all_of(those_with(lines_of(log), "pid="), [](const std::string& line) {
    std::string status;
    std::getline(
        std::ifstream(concat("/proc/", std::stoi(line.substr(line.find("pid=") + 4)), "/stat")),
        status);
    return status.empty() || status.find(") Z") != std::string::npos;
  });
}

class TuneCommand : public testing::Test {
 protected:
  static Words graft(const Words& words) {
    return Words{GRAFT_COMMAND} + words + Words{"--plugin", DIAL_PLUGIN};
  }
  Words tune(int trials) const {
    return graft({"tune", model, "--db", database, "--strategy", "grid", "--trials", concat(trials),
                  "--config", "tune.turn_ms=0", "--config", "tune.run_seconds=600"});
  }
  // The device hangs from that candidate on.
  Words stalling_at(int candidate) const {
    return {"-v", "--config=dial.stalls=true", "--config=dial.outage_to=1000",
            concat("--config=dial.outage_from=", candidate),
            concat("--config=dial.counter=", (folder / "counter").string())};
  }

  TemporaryFolder folder;
  std::string model = folder.write("model.txt", kOneTask);
  std::string database = folder / "tuning.db";
};

TEST_F(TuneCommand, TunesAppliesMergesAndExports) {
  const CommandResult tuned = run_command(tune(24));
  EXPECT_EQ(tuned.status, 0) << tuned.err;
  EXPECT_THAT(tuned.out, AllOf(HasSubstr("x=5 y=2"), HasSubstr("24 trials"),
                               HasSubstr("improved 1 of 1 tasks"), HasSubstr("errors: none")));
  EXPECT_THAT(tuned.err, AllOf(HasSubstr("graft: searching: 0 trials"), Not(HasSubstr("\r"))));

  const std::string merged = folder / "merged.db";
  EXPECT_EQ(run_command({GRAFT_COMMAND, "db", "merge", merged, database}).status, 0);
  EXPECT_THAT(lines_of(run_command({GRAFT_COMMAND, "db", "export", merged}).out), SizeIs(24 + 1));
  EXPECT_THAT(run_command(graft({"tasks", model, "--db", merged})).out, HasSubstr("x=5 y=2"));
  EXPECT_THAT(run_command(graft({"bench", model, "--db", merged, "--runs=1", "--warmup=0"})).err,
              HasSubstr("merged.db changes 1 of 1 task"));
}

TEST_F(TuneCommand, MistakesGetTheirExitCodesAndLeaveNoDatabase) {
  const auto expect_exit = [](const Words& words, int status, const char* cause) {
    const CommandResult result = run_command(words);
    EXPECT_EQ(result.status, status) << concat(words);
    EXPECT_THAT(result.err, HasSubstr(cause));
  };
  expect_exit(graft({"tune", model}), 2, "--db is required");
  expect_exit(tune(1) + Words{"--strategy", "decent"}, 2, "did you mean 'descent'");
  expect_exit(tune(1) + Words{"--seconds", "-1"}, 2, "not a positive number");
  expect_exit(tune(1) + Words{"--config", "tune.turn_ms=-1"}, 2, "not negative");
  expect_exit(tune(1) + Words{"--report", database}, 2, "will not write");
  expect_exit(tune(1) + Words{"--db", model}, 4, "not a Graft tuning database");
  expect_exit(graft({"worker", "--runner", "local"}), 2, "has no far end");
  EXPECT_FALSE(std::filesystem::exists(database));
  expect_exit(tune(2) + stalling_at(0) + Words{"--config=dial.stalls=false"}, 1,
              "none of 2 trials succeeded");
}

TEST_F(TuneCommand, AKillLosesNoRecordAndLeavesNoWorker) {
  Background tuner(tune(30) + stalling_at(10));
  tuner.await("stall pid=");
  ASSERT_FALSE(have_workers_ended(those_with(lines_of(tuner.err()), "stall pid=")[0]));
  const std::string log = tuner.finish(SIGKILL).err;
  EXPECT_TRUE(eventually([&] { return have_workers_ended(log); }));
  EXPECT_THAT(knobs_in(database), SizeIs(10));

  const Json summary = Json::parse(run_command(tune(14) + Words{"--json"}).out);
  EXPECT_EQ(summary["trials"], 14);
  EXPECT_EQ(count_distinct(knobs_in(database)), 24);
}

TEST_F(TuneCommand, AnInterruptStopsItWithASummary) {
  Background tuner(tune(30) + stalling_at(5));
  tuner.await("stall pid=");
  const CommandResult result = tuner.finish(SIGINT);
  EXPECT_EQ(result.status, 128 + SIGINT);
  EXPECT_THAT(result.out, AllOf(HasSubstr("5 trials"), HasSubstr("errors: none"),
                                HasSubstr("run the command again")));
  EXPECT_TRUE(have_workers_ended(result.err));
  EXPECT_THAT(knobs_in(database), SizeIs(5));
}

class Nats : public TuneCommand {
 protected:
  // Returns the flags that reach it, but for the credentials.
  Words start_server(const Words& flags) {
    server.emplace(Words{NATS_SERVER, "--addr", "127.0.0.1", "--port", "-1", "--jetstream",
                         "--store_dir", folder / "store"} +
                   flags);
    port = server->await("client connections on 127.0.0.1:");
    server->await("Server is ready");
    return {"--server", "nats://127.0.0.1:" + port};
  }
  Words make_certificate(const std::string& name) const {
    const Words files{folder / (name + ".pem"), folder / (name + ".key")};
    EXPECT_EQ(run_command({OPENSSL, "req", "-x509", "-nodes", "-newkey", "ec", "-pkeyopt",
                           "ec_paramgen_curve:P-256", "-subj", "/CN=localhost", "-addext",
                           "subjectAltName=DNS:localhost", "-out", files[0], "-keyout", files[1]})
                  .status,
              0);
    return files;
  }
  static Words worker() { return graft({"worker", "-v", "--config=nats.lease_seconds=1"}); }

  // One worker is killed while it holds a candidate, and another does the rest.
  Json tune_and_kill_a_worker(const Words& flags) {
    const Words link = start_server(users) + login;
    Background doomed(worker() + link + stalling_at(3));
    Background tuner(tune(24) + link + Words{"--json"} + flags);
    doomed.await("stall pid=");
    const Background survivor(worker() + link);
    survivor.await("measuring job");
    const std::string log = doomed.finish(SIGKILL).err;
    const CommandResult result = tuner.finish();
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(survivor.err(), HasSubstr("delivery 2"));
    EXPECT_TRUE(eventually([&] { return have_workers_ended(log); }));
    EXPECT_THAT(knobs_in(database), SizeIs(24));
    EXPECT_EQ(count_distinct(knobs_in(database)), 24);
    return Json::parse(result.out);
  }

  const Words users{"--user", "lab", "--pass", "s3:cr@t"};
  const Words login{"--credentials", folder.write("login", "lab:s3:cr@t\n")};
  std::optional<Background> server;
  std::string port;
};

TEST_F(Nats, WithOneOfTwoWorkersKilledEveryJobIsCountedOnce) {
  const Json summary = tune_and_kill_a_worker({});
  EXPECT_EQ(summary["trials"], 24);
  EXPECT_EQ(errors_in(summary), "{}");
  EXPECT_EQ(summary["tasks"][0]["knobs"], (Json{{"x", 5}, {"y", 2}}));
}

TEST_F(Nats, RedeliveryIsCapped) {
  const Json summary = tune_and_kill_a_worker({"--config=nats.attempts=1"});
  EXPECT_EQ(summary["trials"], 24);
  EXPECT_EQ(errors_in(summary), R"({"crash":1})");
}

TEST_F(Nats, AWorkerWithoutLlvmMeasuresLargeCpuCandidatesOverTls) {
  const Words files = make_certificate("server");
  start_server(users + Words{"--tls", "--tlscert", files[0], "--tlskey", files[1]});
  const Words link = login + Words{"--server", "tls://localhost:" + port, "--queue", "board"};
  const CommandResult misled =
      run_command(worker() + link + Words{"--tls-ca", make_certificate("other")[0]});
  EXPECT_EQ(misled.status, 1);
  EXPECT_THAT(misled.err, HasSubstr("cannot connect to tls://localhost"));

  // A deployment: the command, libgraft, and only the two plugins that a worker needs.
  namespace fs = std::filesystem;
  const fs::path build = fs::path(GRAFT_COMMAND).parent_path().parent_path();
  fs::create_directories(folder / "bin");
  fs::create_directories(folder / "lib/graft/plugins");
  for (const char* file : {"bin/graft", "lib/libgraft.so.1", "lib/graft/graft-worker-process",
                           "lib/graft/plugins/nats.so", "lib/graft/plugins/cpu-runtime.so"})
    fs::copy_file(build / file, folder / file);
  const Words trust{"--tls-ca", files[0]};
  const Background board(Words{folder / "bin/graft", "worker"} + link + trust);
  board.await("serving the queue board");

  // Its input takes several of the server's messages.
  const std::string product = folder.write("product.txt",
                                           "graft 1\ninput %a: f32[40000, 8]\ninput %b: f32[8, "
                                           "8]\n%y = matmul(%a, %b)\noutput y = %y\n");
  const CommandResult result =
      run_command(Words{GRAFT_COMMAND, "tune", product, "--db", database, "--trials=2",
                        "--threads=1", "--json", "--config=tune.turn_ms=0"} +
                  link + trust);
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_EQ(errors_in(Json::parse(result.out)), "{}");
  EXPECT_THAT(knobs_in(database), SizeIs(2));
}

TEST_F(Nats, BothEndsInsistOnCredentialsAndNeverShowThem) {
  const auto expect_both_exit = [&](const Words& flags, int status, const char* cause) {
    for (const Words& command : {worker(), tune(1)}) {
      const CommandResult result = run_command(command + flags);
      EXPECT_EQ(result.status, status) << result.err;
      EXPECT_THAT(result.err, AllOf(HasSubstr(cause), Not(HasSubstr("guess"))));
    }
  };
  const Words link = start_server(users);
  expect_both_exit(link, 2, "both ends need credentials");
  expect_both_exit({"--server", "nats://lab:guess@127.0.0.1:" + port}, 1, "Authorization");
  const CommandResult alone =
      run_command(tune(1) + link + login + Words{"--config=nats.wait_seconds=0.1"});
  EXPECT_EQ(alone.status, 1);
  EXPECT_THAT(alone.err, HasSubstr("no worker has served the queue cpu-"));

  server.reset();
  expect_both_exit(start_server({}) + login, 2, "lets clients in without credentials");
}

}  // namespace
}  // namespace graft::test
