/* A session is a set of plugins and a log. embed.h has the rules that all functions follow. */
#ifndef GRAFT_EMBED_SESSION_H
#define GRAFT_EMBED_SESSION_H

#include "graft/plugin.h"

#define GRAFT_API GRAFT_EXTERN_C GRAFT_VISIBLE

/* The library's version, such as "0.1.0". It lives as long as the process. */
GRAFT_API graft_str graft_version(void);

/* "invalid_input" and so on, as in reports. It lives as long as the process. */
GRAFT_API graft_str graft_code_name(graft_code code);

/* The message of this thread's latest failure, valid until its next one. */
GRAFT_API graft_str graft_last_error(void);

/* Polled from any thread while a call works; nonzero ends the call with GRAFT_CANCELLED. */
typedef struct graft_cancellation {
  int32_t (*is_requested)(void* self); /* NULL: never. */
  void* self;
} graft_cancellation;

/* Gets one message at a time, on any thread. It must not call into libgraft. */
typedef struct graft_logger {
  void (*log)(void* self, graft_log_level level, graft_str message); /* NULL: standard error. */
  void* self;
} graft_logger;

/* Where a session looks for plugins, in this order, after those that it is given. */
enum {
  GRAFT_SEARCH_ENVIRONMENT = 1, /* The folders in GRAFT_PLUGIN_PATH. */
  GRAFT_SEARCH_USER = 2,        /* graft/plugins in the user's data folder. */
  GRAFT_SEARCH_BUNDLED = 4,     /* graft/plugins beside libgraft. */
  GRAFT_SEARCH_ALL = 0x7fffffff /* With any that a later release adds. */
};

typedef struct graft_session graft_session;

/* The search happens when it is first needed, and runs no plugin's code. */
GRAFT_API graft_code graft_session_create(uint32_t search, graft_session** session);
GRAFT_API void graft_session_release(graft_session* session);

/* Messages below `level` are dropped; at first that is GRAFT_LOG_NOTICE. `logger` is in use until
 * it is replaced, or the session and all that came from it are released. */
GRAFT_API graft_code graft_session_set_log(graft_session* session, graft_log_level level,
                                           graft_logger logger);

/* Loads the plugin at once and checks all that it provides: in a worker process, if this thread's
 * PassContext sets "isolate". Plugins added or registered come before any folder, and among
 * themselves the first of a name wins. Calls under way are not affected. */
GRAFT_API graft_code graft_session_add_plugin(graft_session* session, graft_str path);

/* The same for a plugin that is part of the program. `manifest` is JSON text, and is copied. */
GRAFT_API graft_code graft_session_register_plugin(graft_session* session, graft_str manifest,
                                                   graft_plugin_entry_fn entry);

/* Adds a folder of plugins (*.so) and targets (*.target.json), before those of `search`. */
GRAFT_API graft_code graft_session_add_plugin_dir(graft_session* session, graft_str path);

/* A JSON list of {name, kind, version, path, status}, one for each thing provided or file rejected.
 * `status` is "ok", or starts with "shadowed" or "rejected" and gives the reason. */
GRAFT_API graft_code graft_session_list_plugins(graft_session* session, graft_writer json);

/* A JSON list of the plugins that have this name or provide something of this name; or of the one
 * at this path, wherever that lies. Each is its manifest with all defaults filled in, its own
 * `text` and `unknown_fields`, `status`, and its file's `path`, `build_id`, other `exports` than
 * the entry point and the libraries that it `needs`. Runs none of their code. */
GRAFT_API graft_code graft_session_describe_plugin(graft_session* session, graft_str name,
                                                   graft_writer json);

/* A JSON list of {name, description, backends, devices, path, status}. `status` is "ok", or says
 * what is missing or wrong among the plugins. */
GRAFT_API graft_code graft_session_list_targets(graft_session* session, graft_writer json);

/* A JSON list of {name, status, hardware}, one for each device, which it loads and asks under the
 * calling thread's PassContext. `status` is "ok", or starts with "unavailable" and gives the
 * reason. `hardware` is a list of {name, details, setting, chosen}, as in device.h. */
GRAFT_API graft_code graft_session_list_devices(graft_session* session, graft_writer json);

/* A JSON list of {key, type, default, help, plugin}: all config keys, the host's own included. */
GRAFT_API graft_code graft_session_list_config(graft_session* session, graft_writer json);

#endif
