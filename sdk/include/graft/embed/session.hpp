// A set of plugins and a log. session.h states what each function does.
#pragma once

#include <functional>

#include "graft/embed/source.hpp"

namespace graft::embed {

inline std::string_view version() { return view(graft_version()); }
inline std::string_view code_name(graft_code code) { return view(graft_code_name(code)); }

class Session {
 public:
  // Must not throw.
  using Logger = std::function<void(graft_log_level, std::string_view)>;

  explicit Session(uint32_t search = GRAFT_SEARCH_ALL)
      : handle_(detail::yield<graft_session*>(graft_session_create, search)) {}
  Session(Session&&) = default;
  Session& operator=(Session&&) = delete;
  // Models may outlive the session, and then log to standard error.
  ~Session() {
    if (logger_) graft_session_set_log(get(), GRAFT_LOG_NOTICE, {});
  }

  // Without a logger, messages go to standard error.
  void set_log(graft_log_level level, Logger logger = {}) {
    auto kept = logger ? std::make_unique<Logger>(std::move(logger)) : nullptr;
    const auto call = [](void* self, graft_log_level severity, graft_str message) noexcept {
      (*static_cast<Logger*>(self))(severity, view(message));
    };
    detail::check(graft_session_set_log(get(), level,
                                        kept ? graft_logger{call, kept.get()} : graft_logger{}));
    logger_ = std::move(kept);
  }

  void add_plugin(std::string_view path) {
    detail::check(graft_session_add_plugin(get(), borrow(path)));
  }
  void add_plugin_dir(std::string_view path) {
    detail::check(graft_session_add_plugin_dir(get(), borrow(path)));
  }
  void register_plugin(std::string_view manifest, graft_plugin_entry_fn entry) {
    detail::check(graft_session_register_plugin(get(), borrow(manifest), entry));
  }

  std::string plugins_json() const { return detail::collect(graft_session_list_plugins, get()); }
  std::string plugin_json(std::string_view name) const {
    return detail::collect(graft_session_describe_plugin, get(), borrow(name));
  }
  std::string targets_json() const { return detail::collect(graft_session_list_targets, get()); }
  std::string devices_json() const { return detail::collect(graft_session_list_devices, get()); }
  std::string config_json() const { return detail::collect(graft_session_list_config, get()); }

  // About the calling thread's stack of contexts.
  bool is_default_context() const { return graft_pass_context_is_default(get()) != 0; }
  std::string context_json() const { return detail::collect(graft_pass_context_snapshot, get()); }

  Source open(std::string_view path) const {
    return Source(detail::yield<graft_source*>(graft_source_open_file, get(), borrow(path)));
  }
  // `content` is borrowed for the life of the source.
  Source open_memory(std::string_view content, std::string_view name = "model") const {
    return Source(detail::yield<graft_source*>(graft_source_open_memory, get(),
                                               graft_bytes{content.data(), content.size()},
                                               borrow(name)));
  }
  // A temporary string is kept instead.
  Source open_memory(std::same_as<std::string> auto&& content,
                     std::string_view name = "model") const {
    auto kept = std::make_unique<const std::string>(std::forward<decltype(content)>(content));
    Source source = open_memory(*kept, name);
    source.content_ = std::move(kept);
    return source;
  }

  // An artifact, which is native code, under any name.
  Source load(std::string_view path) const {
    return Source(detail::yield<graft_source*>(graft_source_load_file, get(), borrow(path)));
  }
  Source load_memory(std::string_view content, std::string_view name = "model") const {
    return Source(detail::yield<graft_source*>(graft_source_load_memory, get(),
                                               graft_bytes{content.data(), content.size()},
                                               borrow(name)));
  }

  graft_session* get() const { return handle_.get(); }

 private:
  std::unique_ptr<Logger> logger_;
  detail::Handle<graft_session, graft_session_release> handle_;
};

}  // namespace graft::embed
