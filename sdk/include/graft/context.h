/* Reading the PassContext that a call carries. The host owns the stack of contexts; a plugin keeps
 * no settings of its own, and declares its config keys in its manifest. */
#ifndef GRAFT_CONTEXT_H
#define GRAFT_CONTEXT_H

#include "graft/plugin.h"

#define GRAFT_CONTEXT_INTERFACE "graft.context/1"

/* All functions may be called from any thread. A getter yields the context's value or else the
 * declared default. It fails with GRAFT_INVALID_USAGE if no manifest declares the key with that
 * type. Text lives until the call returns. */
typedef struct graft_context_api {
  uint64_t size;

  /* 0: what running needs; 1: exact clean-ups; 2: fusion and layout; 3: rounding may change. */
  int32_t (*opt_level)(const graft_call* call);

  /* Nonzero if the caller pushed no context. */
  int32_t (*is_default)(const graft_call* call);

  graft_code (*get_bool)(const graft_call* call, graft_str key, int32_t* value);
  graft_code (*get_int)(const graft_call* call, graft_str key, int64_t* value);
  graft_code (*get_float)(const graft_call* call, graft_str key, double* value);
  graft_code (*get_string)(const graft_call* call, graft_str key, graft_str* value);

  /* The CPUs that the process may use, by its affinity mask and its control groups' quotas. It is
   * what a `threads` of 0 stands for. */
  int64_t (*cpu_count)(const graft_call* call);

  /* The user's cache, for what is slow to make again, such as a driver's binaries. `shelf` names a
   * folder in it, with letters, digits, '-' and '_', and holds an eighth of `cache.limit_mb`.
   * `find_cached` returns nonzero if it wrote what was stored under `key`, whole, by this user.
   * Neither fails, and both do nothing if the context turns the cache off. */
  int32_t (*find_cached)(const graft_call* call, graft_str shelf, graft_str key,
                         graft_writer content);
  void (*store_cached)(const graft_call* call, graft_str shelf, graft_str key, graft_bytes content);
} graft_context_api;

static inline const graft_context_api* graft_context_api_of(const graft_call* call) {
  return (const graft_context_api*)call->host->find_interface(
      graft_str_of(GRAFT_CONTEXT_INTERFACE));
}

#endif
