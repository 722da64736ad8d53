/* A search strategy proposes configurations of one task, and learns how they did. It knows no
 * backend: the host builds, checks, times and stores them, and applies the error policy. */
#ifndef GRAFT_SEARCH_H
#define GRAFT_SEARCH_H

#include "graft/tuning.h"

#define GRAFT_SEARCH_INTERFACE "graft.search/1"

typedef struct graft_observation {
  uint64_t size;
  const uint32_t* config;
  graft_code code;
  double milliseconds; /* Above zero if the code is GRAFT_OK. Noisy. */
} graft_observation;

/* If a function fails, the instance gets no further call but `destroy`. */
typedef struct graft_search {
  uint64_t size;
  void* data; /* Handed back to `create`. */

  /* An instance serves one task, which may get a new one later. `space` lives until `destroy`, and
   * has `assess` but no `release`. The same seed and observations should give the same proposals.
   */
  graft_code (*create)(void* data, const graft_call* call, const graft_space* space, uint64_t seed,
                       void** instance);
  void (*destroy)(void* instance);

  /* Writes up to `most` configurations, one after the other. It may be called again before they are
   * observed. Proposing none waits for those, or ends the search if all have been. The host
   * measures the default by itself, and no configuration twice. */
  graft_code (*propose)(void* instance, const graft_call* call, uint64_t most, uint32_t* configs,
                        uint64_t* count);

  /* Results come in any order, and also for what it never proposed: the default, and the records of
   * earlier runs and of other tuners. A proposal that is invalid or known is answered too, so a
   * configuration may be observed more than once. */
  graft_code (*observe)(void* instance, const graft_call* call,
                        const graft_observation* const* observations, uint64_t count);
} graft_search;

#endif
