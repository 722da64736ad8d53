// Runs the `graft` command as a user does, in a scratch folder.
#pragma once

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <nlohmann/json.hpp>

#include "support.hpp"

namespace graft::cli {

using Words = std::vector<std::string>;

struct Outcome {
  int status = 0;  // The exit code, or minus the signal that ended it.
  std::string out;
  std::string err;

  nlohmann::json json() const { return nlohmann::json::parse(out); }
};

class Command : public InScratchFolder {
 protected:
  Command() {
    fs::create_directory(kPrivate);
    setenv("XDG_CACHE_HOME", (fs::absolute(kPrivate) / "cache").c_str(), /*overwrite=*/1);
  }

  static pid_t start(Words words, const std::string& out = kOut) {
    words.insert(words.begin(), GRAFT_COMMAND);
    std::vector<char*> argv;
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);

    constexpr int kFlags = O_WRONLY | O_CREAT | O_TRUNC;
    write(kOut, "");
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, out.c_str(), kFlags, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, kErr, kFlags, 0600);
    pid_t process = 0;
    const int error = posix_spawn(&process, argv[0], &actions, nullptr, argv.data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    if (error != 0) throw std::system_error(error, std::generic_category(), GRAFT_COMMAND);
    return process;
  }

  static Outcome finish(pid_t process) {
    int status = 0;
    waitpid(process, &status, 0);
    return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), read_file(kOut),
            read_file(kErr)};
  }

  static Outcome succeed(const Words& words) {
    Outcome outcome = finish(start(words));
    EXPECT_EQ(outcome.status, 0) << concat(words, '\n', outcome.err);
    return outcome;
  }

  // A refusal is one error that has all the `causes`, and no result.
  static void expect_refusal(const Words& words, int exit_code, const Words& causes) {
    SCOPED_TRACE(concat(words));
    const Outcome outcome = finish(start(words));
    EXPECT_EQ(outcome.status, exit_code) << outcome.err;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, testing::StartsWith("graft: error: "));
    EXPECT_EQ(outcome.err.find("\ngraft: "), std::string::npos) << outcome.err;
    for (const std::string& cause : causes) EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }

  // The files in the scratch folder, apart from the fixture's own.
  static std::set<std::string> files() {
    std::set<std::string> names = listing(".");
    names.erase(kPrivate);
    return names;
  }

  static Numbers output(int index = 0, const fs::path& folder = "out") {
    return parse_npy(read_file(folder / concat("output_", index, ".npy"))).numbers();
  }

  static nlohmann::json json_in(const fs::path& path) {
    return nlohmann::json::parse(read_file(path));
  }

 private:
  static constexpr const char* kPrivate = "private";
  static constexpr const char* kOut = "private/stdout";
  static constexpr const char* kErr = "private/stderr";
};

}  // namespace graft::cli
