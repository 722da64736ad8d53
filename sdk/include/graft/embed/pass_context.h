/* The settings under which models are compiled. Each thread has a stack of contexts for each
 * session, and a context inherits from those below it whatever it does not set.
 *
 * docs/configuration.md lists the host's own config keys, such as "target" and "threads". Plugins
 * may read them too. */
#ifndef GRAFT_EMBED_PASS_CONTEXT_H
#define GRAFT_EMBED_PASS_CONTEXT_H

#include "graft/embed/session.h"

/* Use one from one thread at a time. Pushing takes a copy, which later changes do not reach. */
typedef struct graft_pass_context graft_pass_context;

GRAFT_API graft_code graft_pass_context_create(graft_session* session,
                                               graft_pass_context** context);
GRAFT_API void graft_pass_context_release(graft_pass_context* context);

/* An unknown name or key, or a value of the wrong type or out of range, is GRAFT_INVALID_USAGE.
 * Of two calls that conflict, the later wins. */
GRAFT_API graft_code graft_pass_context_set_opt_level(graft_pass_context* context, int32_t level);
GRAFT_API graft_code graft_pass_context_require_pass(graft_pass_context* context, graft_str pass);
GRAFT_API graft_code graft_pass_context_disable_pass(graft_pass_context* context, graft_str pass);
GRAFT_API graft_code graft_pass_context_add_instrument(graft_pass_context* context,
                                                       graft_str instrument);
GRAFT_API graft_code graft_pass_context_set_bool(graft_pass_context* context, graft_str key,
                                                 int32_t value);
GRAFT_API graft_code graft_pass_context_set_int(graft_pass_context* context, graft_str key,
                                                int64_t value);
GRAFT_API graft_code graft_pass_context_set_float(graft_pass_context* context, graft_str key,
                                                  double value);
GRAFT_API graft_code graft_pass_context_set_string(graft_pass_context* context, graft_str key,
                                                   graft_str value);
/* Reads `text` as the type that the key is declared with. */
GRAFT_API graft_code graft_pass_context_set_from_text(graft_pass_context* context, graft_str key,
                                                      graft_str text);

/* Applies {"version": 1, "opt_level", "required_passes", "disabled_passes", "instruments",
 * "config"}; all but the version are optional. Text that is not such JSON is GRAFT_INVALID_INPUT.
 */
GRAFT_API graft_code graft_pass_context_load_json(graft_pass_context* context, graft_str json);

/* Makes it this thread's innermost context, and enters its instruments in order. */
GRAFT_API graft_code graft_pass_context_push(graft_pass_context* context);

/* Exits its instruments in reverse. GRAFT_INVALID_USAGE unless it is this thread's innermost. If an
 * instrument fails and the error policy aborts, so does the call, but the context is popped. */
GRAFT_API graft_code graft_pass_context_pop(graft_pass_context* context);

/* Nonzero if this thread has pushed no context. Cannot fail. */
GRAFT_API int32_t graft_pass_context_is_default(graft_session* session);

/* Writes what this thread's contexts add up to, in the form that `load_json` reads. */
GRAFT_API graft_code graft_pass_context_snapshot(graft_session* session, graft_writer json);

#endif
