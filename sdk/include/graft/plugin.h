/* What makes a shared object a plugin: a manifest, one exported function, and the services that the
 * host lends to each call. A plugin links nothing of the host, and is never unloaded.
 *
 * Rules for every function in a plugin's tables:
 * - It returns GRAFT_OK, or a code after giving the cause to `fail`. The host decides what follows.
 * - If one of the host's functions fails on the call's own thread, it may just return that code:
 *   the host knows the cause.
 * - An instance gets one call at a time, though not always on the same thread. Several instances
 *   may be at work at once.
 * - No exception or longjmp leaves it. */
#ifndef GRAFT_PLUGIN_H
#define GRAFT_PLUGIN_H

#include "graft/base.h"

typedef struct graft_call graft_call;

/* The host's services. They may be used from any thread, until the call returns. */
typedef struct graft_host {
  uint64_t size;

  /* The host's table for an interface such as GRAFT_GRAPH_INTERFACE, or NULL if it has none of that
   * name and revision. The table lives as long as the process. */
  const void* (*find_interface)(graft_str name);

  /* Records why this call fails and returns `code`, to be used as `return host->fail(...)`. */
  graft_code (*fail)(const graft_call* call, graft_code code, graft_str message);

  /* Passes a message to the user's log. Cannot fail. */
  void (*log)(const graft_call* call, graft_log_level level, graft_str message);

  /* Nonzero once the caller wants to stop; long work then returns GRAFT_CANCELLED. Cheap. */
  int32_t (*is_cancelled)(const graft_call* call);
} graft_host;

/* One call from the host into a plugin. It carries the caller's PassContext (see context.h) and the
 * error sink, and is valid on any thread until that call returns. */
struct graft_call {
  uint64_t size;
  const graft_host* host;
};

/* Returns the plugin's table for `interface_name` (GRAFT_PASS_INTERFACE, ...) under one of the
 * names in its manifest, or NULL. The table lives as long as the process. May be called from any
 * thread. */
typedef const void* (*graft_plugin_entry_fn)(graft_str interface_name, graft_str name);

#define GRAFT_PLUGIN_ENTRY_SYMBOL "graft_plugin_entry"
GRAFT_EXTERN_C GRAFT_VISIBLE const void* graft_plugin_entry(graft_str interface_name,
                                                            graft_str name);

#define GRAFT_MANIFEST_SECTION ".graft_manifest"

#if defined(__has_attribute) && __has_attribute(retain)
#define GRAFT_KEEP used, retain
#else
#define GRAFT_KEEP used
#endif

/* Embeds the manifest, a JSON string literal that docs/plugins.md describes. The host reads it from
 * the file without running any of the plugin's code. Use it once, at file scope. */
#define GRAFT_MANIFEST(json) \
  __attribute__((GRAFT_KEEP, \
                 section(GRAFT_MANIFEST_SECTION))) static const char graft_manifest[] = json

#endif
