// Implements embed/session.h and embed/pass_context.h.
#include "api/documents.hpp"
#include "api/handles.hpp"
#include "isolation/worker.hpp"

using namespace graft;
using namespace graft::host;

namespace {

thread_local std::string last_error;

graft_code list(graft_session* session, std::string (*document)(const Registry&),
                graft_writer json) {
  return api_call([&] { write_text(json, document(*required(session).session->registry())); });
}

template <class Edit>
graft_code edit(graft_pass_context* context, const Edit& change) {
  return api_call(
      [&] { change(required(context).settings, *required(context).session->registry()); });
}

template <class Value>
graft_code set(graft_pass_context* context, graft_str key, Value value) {
  return edit(context, [&](Settings& settings, const Registry& registry) {
    if constexpr (std::is_same_v<Value, graft_str>) {
      settings.set(registry, view(key), std::string(view(value)));
    } else {
      settings.set(registry, view(key), value);
    }
  });
}

graft_code choose(graft_pass_context* context, graft_str pass, PassChoice choice) {
  return edit(context, [&](Settings& settings, const Registry& registry) {
    settings.choose_pass(registry, view(pass), choice);
  });
}

void add_plugin(graft_session* handle, const std::shared_ptr<const Plugin>& plugin) {
  Session& session = *required(handle).session;
  if (has_pushed_context(session) && is_isolated(current_context(session), *plugin)) {
    check_tables_in_worker(current_context(session), *plugin);
  } else {
    check_tables(plugin);
  }
  session.add_plugin(plugin);
}

}  // namespace

graft_code graft::host::record_api_error() noexcept {
  try {
    const Error error = current_error();
    last_error = error.what();
    return error.code();
  } catch (const std::bad_alloc&) {
    last_error = "out of memory";  // Short enough to need none.
    return GRAFT_INTERNAL;
  }
}

graft_str graft_version() { return borrow(GRAFT_VERSION); }
graft_str graft_code_name(graft_code code) { return borrow(code_name(code)); }
graft_str graft_last_error() { return borrow(last_error); }

graft_code graft_session_create(uint32_t search, graft_session** session) {
  return api_call([&] {
    graft_session*& result = required(session);
    result = new graft_session{std::make_shared<Session>(search)};
  });
}

void graft_session_release(graft_session* session) { delete session; }

graft_code graft_session_set_log(graft_session* session, graft_log_level level,
                                 graft_logger logger) {
  return api_call([&] { required(session).session->log().redirect(level, logger); });
}

graft_code graft_session_add_plugin(graft_session* session, graft_str path) {
  return api_call([&] {
    const fs::path file = to_path(path);
    concerning(concat("cannot use the plugin ", view(path)),
               [&] { add_plugin(session, std::make_shared<const Plugin>(file)); });
  });
}

graft_code graft_session_register_plugin(graft_session* session, graft_str manifest,
                                         graft_plugin_entry_fn entry) {
  return api_call([&] {
    concerning("cannot register the plugin", [&] {
      add_plugin(session, std::make_shared<const Plugin>(view(manifest), required(entry)));
    });
  });
}

graft_code graft_session_add_plugin_dir(graft_session* session, graft_str path) {
  return api_call([&] { required(session).session->add_folder(to_path(path)); });
}

graft_code graft_session_list_plugins(graft_session* session, graft_writer json) {
  return list(session, plugins_json, json);
}

graft_code graft_session_describe_plugin(graft_session* session, graft_str name,
                                         graft_writer json) {
  return api_call(
      [&] { write_text(json, plugin_json(*required(session).session->registry(), view(name))); });
}

graft_code graft_session_list_targets(graft_session* session, graft_writer json) {
  return list(session, targets_json, json);
}

graft_code graft_session_list_devices(graft_session* session, graft_writer json) {
  return api_call(
      [&] { write_text(json, devices_json(current_context(*required(session).session))); });
}

graft_code graft_session_list_config(graft_session* session, graft_writer json) {
  return list(session, config_json, json);
}

graft_code graft_pass_context_create(graft_session* session, graft_pass_context** context) {
  static std::atomic<uint64_t> count = 0;
  return api_call([&] {
    graft_pass_context*& result = required(context);
    result = new graft_pass_context{required(session).session, ++count};
  });
}

void graft_pass_context_release(graft_pass_context* context) {
  while (context && is_innermost_context(*context->session, context->id))
    graft_pass_context_pop(context);
  delete context;
}

graft_code graft_pass_context_set_opt_level(graft_pass_context* context, int32_t level) {
  return api_call([&] { required(context).settings.set_opt_level(level); });
}

graft_code graft_pass_context_require_pass(graft_pass_context* context, graft_str pass) {
  return choose(context, pass, PassChoice::required);
}

graft_code graft_pass_context_disable_pass(graft_pass_context* context, graft_str pass) {
  return choose(context, pass, PassChoice::disabled);
}

graft_code graft_pass_context_add_instrument(graft_pass_context* context, graft_str instrument) {
  return edit(context, [&](Settings& settings, const Registry& registry) {
    settings.add_instrument(registry, view(instrument));
  });
}

graft_code graft_pass_context_set_bool(graft_pass_context* context, graft_str key, int32_t value) {
  return set(context, key, value != 0);
}

graft_code graft_pass_context_set_int(graft_pass_context* context, graft_str key, int64_t value) {
  return set(context, key, value);
}

graft_code graft_pass_context_set_float(graft_pass_context* context, graft_str key, double value) {
  return set(context, key, value);
}

graft_code graft_pass_context_set_string(graft_pass_context* context, graft_str key,
                                         graft_str value) {
  return set(context, key, value);
}

graft_code graft_pass_context_set_from_text(graft_pass_context* context, graft_str key,
                                            graft_str text) {
  return edit(context, [&](Settings& settings, const Registry& registry) {
    settings.set(registry, view(key), registry.get_key(view(key)).parse(view(text)));
  });
}

graft_code graft_pass_context_load_json(graft_pass_context* context, graft_str json) {
  return edit(context, [&](Settings& settings, const Registry& registry) {
    settings.apply(parse_settings(registry, view(json)));
  });
}

graft_code graft_pass_context_push(graft_pass_context* context) {
  return api_call([&] {
    const auto& [session, id, settings] = required(context);
    push_context(session, settings, id);
  });
}

graft_code graft_pass_context_pop(graft_pass_context* context) {
  return api_call([&] { pop_context(*required(context).session, required(context).id); });
}

int32_t graft_pass_context_is_default(graft_session* session) {
  return !session || !has_pushed_context(*session->session);
}

graft_code graft_pass_context_snapshot(graft_session* session, graft_writer json) {
  return api_call([&] {
    write_text(json, settings_json(current_context(*required(session).session).settings));
  });
}
