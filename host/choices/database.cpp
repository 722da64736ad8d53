#include "choices/database.hpp"

#include <sqlite3.h>

#include <ranges>

#include "context/call.hpp"

namespace graft::host {
namespace {

constexpr int64_t kApplicationId = 0x47524654;  // "GRFT"
constexpr int64_t kSchemaVersion = 1;
constexpr int kBusyMilliseconds = 60'000;
// More than it takes to store a trial, so that the last one of a cancelled run is kept.
constexpr int kStepsBetweenPolls = 100'000;

// A trial has a random stamp, so that merging twice adds nothing.
constexpr std::array kSchema{
    "CREATE TABLE tasks (id INTEGER PRIMARY KEY, key TEXT NOT NULL, backend TEXT NOT NULL,"
    " version TEXT NOT NULL, device TEXT NOT NULL, name TEXT NOT NULL,"
    " UNIQUE (key, backend, version, device))",
    "CREATE TABLE trials (id INTEGER PRIMARY KEY, task INTEGER NOT NULL REFERENCES tasks,"
    " knobs TEXT NOT NULL, code TEXT NOT NULL, ms REAL NOT NULL, message TEXT NOT NULL,"
    " time TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ')),"
    " stamp INTEGER NOT NULL DEFAULT (random()), UNIQUE (task, knobs, stamp))",
    "CREATE TABLE choices (task INTEGER PRIMARY KEY REFERENCES tasks, knobs TEXT NOT NULL,"
    " ms REAL NOT NULL)"};

graft_code code_named(std::string_view name) {
  for (graft_code code = GRAFT_OK; is_known_code(code); ++code) {
    if (code_name(code) == name) return code;
  }
  return GRAFT_INTERNAL;
}

int should_stop(void* cancellation) {
  return is_requested(*static_cast<const graft_cancellation*>(cancellation));
}

// Whether to try again for a lock that another process holds.
int wait_for_lock(void* cancellation, int attempts) {
  constexpr int kPauseMilliseconds = 5;
  if (should_stop(cancellation) || attempts >= kBusyMilliseconds / kPauseMilliseconds) return 0;
  sqlite3_sleep(kPauseMilliseconds);
  return 1;
}

// Closing a descriptor of our own would drop the process's locks.
sqlite3_file* file_of(sqlite3* handle) {
  sqlite3_file* file = nullptr;
  sqlite3_file_control(handle, "main", SQLITE_FCNTL_FILE_POINTER, static_cast<void*>(&file));
  return file;
}

// Negative if it is not known.
int64_t length_of(sqlite3_file* file) {
  sqlite3_int64 length = 0;
  return file->pMethods->xFileSize(file, &length) == SQLITE_OK ? length : -1;
}

// Every query for records starts with these columns.
std::string select_with_task(std::string_view columns, std::string_view table) {
  return concat("SELECT key, backend, version, device, name, ", columns, " FROM ", table,
                " JOIN tasks ON tasks.id = task ");
}

}  // namespace

class Database::Statement {
 public:
  template <class... Parameters>
  Statement(const Database& database, const std::string& sql, const Parameters&... parameters)
      : database_(database) {
    sqlite3_stmt* prepared = nullptr;
    if (sqlite3_prepare_v2(database.handle_.get(), sql.c_str(), -1, &prepared, nullptr) !=
        SQLITE_OK)
      database.fail();
    handle_.reset(prepared);
    (bind(parameters), ...);
  }

  // Whether there is a row.
  bool step() {
    const int status = sqlite3_step(handle_.get());
    if (status != SQLITE_ROW && status != SQLITE_DONE) database_.fail();
    return status == SQLITE_ROW;
  }
  int64_t first_integer() { return step() ? integer(0) : 0; }

  int64_t integer(int column) const { return sqlite3_column_int64(handle_.get(), column); }
  double real(int column) const { return sqlite3_column_double(handle_.get(), column); }
  std::string text(int column) const {
    const auto* first = sqlite3_column_text(handle_.get(), column);
    return {first, first + sqlite3_column_bytes(handle_.get(), column)};
  }
  TaskId task() const { return {text(0), text(1), text(2), text(3)}; }

 private:
  void check(int status) const {
    if (status != SQLITE_OK) database_.fail();
  }
  void bind(int64_t number) { check(sqlite3_bind_int64(handle_.get(), ++bound_, number)); }
  void bind(double number) { check(sqlite3_bind_double(handle_.get(), ++bound_, number)); }
  void bind(const std::string& text) {
    check(sqlite3_bind_text64(handle_.get(), ++bound_, text.c_str(), text.size(), SQLITE_TRANSIENT,
                              SQLITE_UTF8));
  }
  void bind(const TaskId& task) {
    for (const std::string* part : {&task.key, &task.backend, &task.version, &task.device})
      bind(*part);
  }

  const Database& database_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> handle_{nullptr, sqlite3_finalize};
  int bound_ = 0;
};

// Takes the lock at once: one that first reads and then writes could not wait for another writer.
class Database::Transaction {
 public:
  explicit Transaction(const Database& database) : database_(database) {
    Statement(database, "BEGIN IMMEDIATE").step();
  }
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() {
    if (!sqlite3_get_autocommit(database_.handle_.get()))
      sqlite3_exec(database_.handle_.get(), "ROLLBACK", nullptr, nullptr, nullptr);
  }
  void commit() { Statement(database_, "COMMIT").step(); }

 private:
  const Database& database_;
};

Database::Database(const fs::path& path, Access access, graft_cancellation cancellation)
    : name_(path.string()), cancellation_(std::make_unique<graft_cancellation>(cancellation)) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status) && access == Access::read)
    throw invalid_input(name_, ": there is no such tuning database");
  if (fs::exists(status) && !fs::is_regular_file(status))
    throw invalid_input(name_, ": it is not a regular file, so it is no tuning database");

  // A reader also opens it for writing if it may, to undo the last commit of a tuner that was
  // killed. An absolute path is never taken for ":memory:" or a URI.
  sqlite3* opened = nullptr;
  const int flags = SQLITE_OPEN_READWRITE | (access == Access::write ? SQLITE_OPEN_CREATE : 0);
  const int outcome = sqlite3_open_v2(fs::absolute(path).c_str(), &opened, flags, nullptr);
  handle_.reset(opened, sqlite3_close);
  if (outcome != SQLITE_OK) fail();
  sqlite3_busy_handler(opened, wait_for_lock, cancellation_.get());
  sqlite3_progress_handler(opened, kStepsBetweenPolls, should_stop, cancellation_.get());
  sqlite3_db_config(opened, SQLITE_DBCONFIG_TRUSTED_SCHEMA, 0, nullptr);
  check_header(access);
  prepare_schema(access);
}

// Even a query could change another program's file, by rolling back or checkpointing it.
void Database::check_header(Access access) const {
  constexpr std::string_view kMagic("SQLite format 3\0", 16);
  constexpr size_t kIdOffset = 68;
  sqlite3_file* file = file_of(handle_.get());
  if (length_of(file) == 0 && access == Access::write) return;
  std::string header(kIdOffset + 4, '\0');
  file->pMethods->xRead(file, header.data(), static_cast<int>(header.size()), 0);
  if (!header.starts_with(kMagic) || !header.ends_with("GRFT"))
    throw invalid_input(name_, ": it is not a Graft tuning database");
}

// SQLite reads the missing end of a page as zeros. Its check sees that only where they stand for
// structure, and not for a value.
void Database::check_pages() const {
  Statement verdict(*this, "PRAGMA quick_check(1)");
  verdict.step();  // Writers stay out for as long as it has a row.
  const int64_t page_size = Statement(*this, "PRAGMA page_size").first_integer();
  if (length_of(file_of(handle_.get())) % page_size != 0)
    throw invalid_input(name_, ": the tuning database is damaged: it ends inside a page");
  if (const std::string finding = verdict.text(0); finding != "ok") {
    throw invalid_input(
        name_, ": the tuning database is damaged: ", finding.substr(finding.rfind('\n') + 1));
  }
}

void Database::prepare_schema(Access access) {
  std::optional<Transaction> transaction;
  if (access == Access::write) transaction.emplace(*this);
  const int64_t version = Statement(*this, "PRAGMA user_version").first_integer();
  if (version > kSchemaVersion) {
    throw unsupported(name_, ": the tuning database has schema version ", version,
                      ", which is newer than this Graft's ", kSchemaVersion);
  }
  if (version == kSchemaVersion) return check_pages();
  if (!transaction || Statement(*this, "SELECT count(*) FROM sqlite_schema").first_integer() > 0)
    throw invalid_input(name_, ": it is not a Graft tuning database");
  Statement(*this, concat("PRAGMA application_id = ", kApplicationId)).step();
  Statement(*this, concat("PRAGMA user_version = ", kSchemaVersion)).step();
  for (const char* table : kSchema) Statement(*this, table).step();
  transaction->commit();
}

void Database::fail() const {
  const int status = sqlite3_errcode(handle_.get());
  const int cause = sqlite3_system_errno(handle_.get());
  if (status == SQLITE_BUSY || status == SQLITE_INTERRUPT) throw_if_requested(*cancellation_);
  if (status == SQLITE_CORRUPT || status == SQLITE_NOTADB || status == SQLITE_ERROR)
    throw invalid_input(name_, ": the tuning database is damaged: ", sqlite3_errmsg(handle_.get()));
  throw internal_error(name_, ": ", sqlite3_errmsg(handle_.get()),
                       status == SQLITE_CANTOPEN && cause != 0
                           ? concat(": ", std::generic_category().message(cause))
                           : "");
}

int64_t Database::add_task(const TaskId& task, const std::string& name) {
  Statement(*this, "INSERT OR IGNORE INTO tasks VALUES (NULL, ?, ?, ?, ?, ?)", task, name).step();
  return Statement(*this,
                   "SELECT id FROM tasks WHERE (key, backend, version, device) = (?, ?, ?, ?)",
                   task)
      .first_integer();
}

void Database::add_trial(const TaskId& task, const std::string& name, const Trial& trial) {
  Transaction transaction(*this);
  Statement(*this, "INSERT INTO trials (task, knobs, code, ms, message) VALUES (?, ?, ?, ?, ?)",
            add_task(task, name), trial.knobs, std::string(code_name(trial.code)),
            trial.milliseconds, trial.message)
      .step();
  transaction.commit();
}

std::vector<Trial> Database::trials_after(const TaskId& task, int64_t& last) const {
  Statement rows(*this,
                 select_with_task("trials.id, knobs, code, ms", "trials") +
                     "WHERE (key, backend, version, device) = (?, ?, ?, ?) AND trials.id > ? "
                     "ORDER BY trials.id",
                 task, last);
  std::vector<Trial> trials;
  while (rows.step()) {
    last = rows.integer(5);
    trials.push_back({rows.text(6), code_named(rows.text(7)), rows.real(8)});
  }
  return trials;
}

std::vector<Choice> Database::choices() const {
  Statement rows(*this,
                 select_with_task("knobs, ms", "choices") +
                     "WHERE NOT EXISTS (SELECT 1 FROM trials WHERE trials.task = choices.task"
                     " AND trials.knobs = choices.knobs"
                     " AND code IN ('invalid_candidate', 'wrong_answer', 'crash')) "
                     "ORDER BY key, backend, version, device");
  std::vector<Choice> choices;
  while (rows.step()) choices.push_back({rows.task(), rows.text(4), rows.text(5), rows.real(6)});
  return choices;
}

void Database::add_choices(const std::vector<Choice>& replacing,
                           const std::vector<Choice>& filling) {
  Transaction transaction(*this);
  const auto add = [&](std::string_view on_conflict, const Choice& choice) {
    Statement(*this, concat("INSERT OR ", on_conflict, " INTO choices VALUES (?, ?, ?)"),
              add_task(choice.task, choice.name), choice.knobs, choice.milliseconds)
        .step();
  };
  for (const Choice& choice : replacing) add("REPLACE", choice);
  for (const Choice& choice : filling) add("IGNORE", choice);
  transaction.commit();
}

void Database::merge(const std::vector<Database>& others) {
  Transaction transaction(*this);
  for (const Database& other : others) {
    Statement trials(other, select_with_task("knobs, code, ms, message, time, stamp", "trials") +
                                "ORDER BY trials.id");
    while (trials.step()) {
      throw_if_requested(*cancellation_);
      Statement(*this, "INSERT OR IGNORE INTO trials VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
                add_task(trials.task(), trials.text(4)), trials.text(5), trials.text(6),
                trials.real(7), trials.text(8), trials.text(9), trials.integer(10))
          .step();
    }
    for (const Choice& choice : other.choices()) {
      Statement(*this,
                "INSERT INTO choices VALUES (?, ?, ?) ON CONFLICT DO UPDATE"
                " SET knobs = excluded.knobs, ms = excluded.ms WHERE excluded.ms < ms",
                add_task(choice.task, choice.name), choice.knobs, choice.milliseconds)
          .step();
    }
  }
  transaction.commit();
}

void Database::export_lines(graft_writer lines) const {
  const auto append = [&](std::string& text, std::string_view type, std::string_view fields,
                          std::string_view table) {
    Statement rows(
        *this, concat("SELECT json_object('type', '", type,
                      "', 'task', key, 'name', name, 'backend', backend, 'version', version,"
                      " 'device', device, 'knobs', json(nullif(knobs, '')), 'ms', nullif(ms, 0)",
                      fields, ") FROM ", table, " JOIN tasks ON tasks.id = task ORDER BY ", table,
                      ".rowid"));
    while (rows.step()) text += rows.text(0) + '\n';
  };
  // A slow reader of the lines should not keep tuners waiting for the lock.
  std::string text;
  append(text, "trial", ", 'code', code, 'message', message, 'time', time", "trials");
  append(text, "choice", "", "choices");
  lines.write(lines.self, borrow(text));
}

Configuration Records::choose(const Task& task) {
  bool& is_changed = is_changed_[task.id];
  const auto namesakes = std::ranges::equal_range(
      choices_, task.id.key, {}, [](const Choice& choice) -> auto& { return choice.task.key; });
  std::string reason;
  for (const Choice& choice : namesakes) {
    if (choice.task.backend != task.id.backend) continue;
    if (choice.task.device != task.id.device) {
      if (reason.empty()) reason = concat("is for another device: ", choice.task.device);
    } else if (choice.task.version != task.id.version) {
      reason = concat("is from version ", choice.task.version, " of the codegen, which is now ",
                      task.id.version);
    } else if (const std::optional<Configuration> config = choice.knobs.empty()
                                                               ? task.space->defaults()
                                                               : task.space->parse(choice.knobs)) {
      is_changed = *config != task.space->defaults();
      return *config;
    } else {
      reason = concat("has knobs that no longer fit: ", choice.knobs);
      break;
    }
  }
  if (!reason.empty()) stale_[task.id] = concat("that of '", task.name, "' ", reason);
  return task.space->defaults();
}

std::string Records::digest() const {
  RecordWriter record;
  record.add(name_);
  for (const Choice& choice : choices_) record.add(choice.task, choice.knobs);
  return host::digest(record.bytes());
}

bool Records::has_misfit(const TaskId& task) const {
  return stale_.contains(task) && std::ranges::count(choices_, task, &Choice::task) > 0;
}

void Records::announce(const Log& log) const {
  const auto changed = std::ranges::count(is_changed_ | std::views::values, true);
  log.write(GRAFT_LOG_NOTICE,
            concat(name_, " changes ", changed, " of ", counted(is_changed_.size(), "task")));
  if (stale_.empty()) return;
  log.write(GRAFT_LOG_NOTICE, concat(name_, ": skipped ", counted(stale_.size(), "stale record"),
                                     "; ", stale_.begin()->second));
}

void Records::add_tally(RecordReader& record) {
  for (const auto& [task, is] : record.next<decltype(is_changed_)>()) is_changed_[task] = is;
  for (const auto& [task, reason] : record.next<decltype(stale_)>()) stale_[task] = reason;
}

std::optional<Records> read_records(graft_str path, graft_cancellation cancellation) {
  if (path.length == 0) return std::nullopt;
  if (view(path).find('\0') != std::string_view::npos) throw usage_error("a path has a zero byte");
  return Records(Database(view(path), Database::Access::read, cancellation),
                 std::string(view(path)));
}

}  // namespace graft::host
