/* The host's thread pool, which it lends to a runtime for one run. */
#ifndef GRAFT_THREADS_H
#define GRAFT_THREADS_H

#include "graft/base.h"

/* One thread's view of a parallel region, valid until its body returns. */
typedef struct graft_team graft_team;
struct graft_team {
  uint64_t size;
  uint32_t index; /* 0 is the thread that opened the region. */
  uint32_t count;

  /* Returns when all `count` threads have called it, with their writes visible to each other. */
  void (*barrier)(const graft_team* team);
};

typedef struct graft_threads graft_threads;
struct graft_threads {
  uint64_t size;

  /* Runs `body` on every thread of a team, the caller among them, and returns when all are done.
   * The team has at most the payload's `thread_count` threads, and fewer while other runs use the
   * pool. Regions do not nest. Cannot fail. */
  void (*run_region)(const graft_threads* threads, void (*body)(void* data, const graft_team* team),
                     void* data);
};

#endif
