/* A pass edits the graph. Its level, phase and prerequisites stand in the manifest. */
#ifndef GRAFT_PASS_H
#define GRAFT_PASS_H

#include "graft/graph.h"

#define GRAFT_PASS_INTERFACE "graft.pass/1"

typedef struct graft_pass {
  uint64_t size;
  void* data; /* Handed back to `run`. */

  /* Runs in a transaction: if it fails or leaves an invalid graph, every edit is undone. A pass
   * keeps no state between calls, and may be running on several graphs at once. */
  graft_code (*run)(void* data, const graft_call* call, graft_graph* graph);
} graft_pass;

#endif
