// What the handles of embed.h stand for, and the boundary that no exception crosses.
#pragma once

#include <atomic>

#include "graft/embed.h"
#include "pipeline/driver.hpp"
#include "runtime/state.hpp"

struct graft_session {
  std::shared_ptr<graft::host::Session> session;
};

struct graft_pass_context {
  std::shared_ptr<graft::host::Session> session;
  uint64_t id;
  graft::host::Settings settings;
};

struct graft_source {
  std::shared_ptr<graft::host::Session> session;
  graft::host::Source source;
};

struct graft_model {
  // The arrays that a graft_port points to.
  struct Axes {
    graft::Dims shape, min, max;
    std::vector<graft_str> names;
  };

  graft_model(graft::host::CompiledModel model, std::string source_name);

  std::shared_ptr<graft_model> self;  // The caller's share. Its states have others.
  graft::host::CompiledModel compiled;
  std::map<const graft::host::Port*, Axes> axes;
  std::string name;
  std::mutex mutex;
  std::optional<graft::host::Executor> executor;
};

namespace graft::host {

// For a catch block: makes the exception this thread's last error, and returns its code.
graft_code record_api_error() noexcept;

template <class Body>
graft_code api_call(const Body& body) noexcept {
  try {
    body();
    return GRAFT_OK;
  } catch (...) {
    return record_api_error();
  }
}

template <class Object>
Object& required(Object* pointer) {
  if (!pointer) throw usage_error("an argument that is not optional is NULL");
  return *pointer;
}

template <class Use>
graft_code with_executor(graft_model* model, const Use& use) {
  const auto loaded = [&]() -> Executor& {
    const std::lock_guard lock(model->mutex);
    auto& [context, program, devices] = model->compiled;
    if (!model->executor)
      model->executor.emplace(context, *program, thread_count_of(context),
                              std::exchange(devices, {}));
    return *model->executor;
  };
  return api_call([&] { concerning(required(model).name, [&] { use(loaded()); }); });
}

inline void write_text(graft_writer writer, std::string_view text) {
  required(writer.write)(writer.self, borrow(text));
}

// The system would read a path only up to a zero byte.
inline fs::path to_path(graft_str text) {
  if (view(text).empty() || view(text).find('\0') != std::string_view::npos)
    throw usage_error("a path is empty or has a zero byte");
  return view(text);
}

}  // namespace graft::host
