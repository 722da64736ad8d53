/* An instrument watches the passes that run under a context, and may veto them. Its hooks run in
 * the caller's process. One that fails is disabled: it gets no further call but `exit`. */
#ifndef GRAFT_INSTRUMENT_H
#define GRAFT_INSTRUMENT_H

#include "graft/graph.h"

#define GRAFT_INSTRUMENT_INTERFACE "graft.instrument/1"

typedef struct graft_pass_event {
  uint64_t size;
  graft_str pass;
  const graft_graph* graph;
  double milliseconds; /* After the pass: how long it took. */
  graft_code outcome;  /* After the pass: if not GRAFT_OK, `graph` has been rolled back. */
} graft_pass_event;

/* Any hook may be NULL. */
typedef struct graft_instrument {
  uint64_t size;
  void* data; /* Handed back to `enter`, and is the instance if there is no `enter`. */

  /* Makes an instance when a context that lists the instrument is pushed. */
  graft_code (*enter)(void* data, const graft_call* call, void** instance);

  /* Ends the instance when that context is popped. Follows every `enter` that succeeded. */
  graft_code (*exit)(void* instance, const graft_call* call);

  /* Clears `*allowed` to skip the pass. Not asked about required passes. */
  graft_code (*should_run)(void* instance, const graft_call* call, const graft_pass_event* event,
                           int32_t* allowed);

  graft_code (*before_pass)(void* instance, const graft_call* call, const graft_pass_event* event);
  graft_code (*after_pass)(void* instance, const graft_call* call, const graft_pass_event* event);
} graft_instrument;

#endif
