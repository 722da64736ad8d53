// The tuning database: a SQLite file that several processes may use at once.
#pragma once

#include "choices/task.hpp"
#include "graft/embed/session.h"
#include "support/binary.hpp"

struct sqlite3;

namespace graft::host {

// One candidate's build and measurement.
struct Trial {
  std::string knobs;
  graft_code code = GRAFT_OK;
  double milliseconds = 0;
  std::string message;
};

// Whether a failure is the candidate's own, so that it would fail again and is never to be used.
inline bool condemns(graft_code code) {
  return code == GRAFT_INVALID_CANDIDATE || code == GRAFT_WRONG_ANSWER || code == GRAFT_CRASH;
}

// What a compile is to use for a task.
struct Choice {
  TaskId task;
  std::string name;
  std::string knobs;  // Empty: the default.
  double milliseconds = 0;
};

// Errors name the file. Each write is committed before it returns.
class Database {
 public:
  enum class Access { read, write };

  // Writing makes the file if there is none. Throws `invalid_input` on a damaged or any other kind
  // of file, and `unsupported` on a newer schema; neither is touched. `cancellation` ends waits for
  // other processes, and long queries.
  Database(const fs::path& path, Access access, graft_cancellation cancellation);

  void add_trial(const TaskId& task, const std::string& name, const Trial& trial);
  // Those after the row `last`, which is moved on.
  std::vector<Trial> trials_after(const TaskId& task, int64_t& last) const;

  // Leaves out those that a trial condemns.
  std::vector<Choice> choices() const;
  // `replacing` take the place of earlier choices, and `filling` only stand where there is none.
  void add_choices(const std::vector<Choice>& replacing, const std::vector<Choice>& filling);

  // Of two choices for a task, the faster stays.
  void merge(const std::vector<Database>& others);
  void export_lines(graft_writer lines) const;

 private:
  class Statement;
  class Transaction;

  void check_header(Access access) const;
  void check_pages() const;
  void prepare_schema(Access access);
  int64_t add_task(const TaskId& task, const std::string& name);
  [[noreturn]] void fail() const;

  std::string name_;
  std::unique_ptr<graft_cancellation> cancellation_;  // SQLite holds its address.
  std::shared_ptr<sqlite3> handle_;
};

// Applies a database's choices.
class Records : public Chooser {
 public:
  Records(const Database& database, std::string name)
      : name_(std::move(name)), choices_(database.choices()) {}

  Configuration choose(const Task& task) override;
  std::string digest() const override;

  // Whether `choose` found a record for just this task that no longer fits its knobs.
  bool has_misfit(const TaskId& task) const;

  // Says how many of the tasks so far it changed, and which records were stale.
  void announce(const Log& log) const;

  // For a codegen in another process, which reads the file by itself and reports what it applied.
  const std::string& path() const { return name_; }
  void write_tally(RecordWriter& record) const { record.add(is_changed_, stale_); }
  void add_tally(RecordReader& record);

 private:
  std::string name_;
  std::vector<Choice> choices_;
  std::map<TaskId, bool> is_changed_;
  std::map<TaskId, std::string> stale_;  // With the reason.
};

// Nothing for an empty path.
std::optional<Records> read_records(graft_str path, graft_cancellation cancellation);

}  // namespace graft::host
