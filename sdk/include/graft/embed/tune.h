/* Tuning: finding the fastest kernels by measuring. docs/tuning.md is its guide, and specifies the
 * JSON. All of this works under the calling thread's PassContext. */
#ifndef GRAFT_EMBED_TUNE_H
#define GRAFT_EMBED_TUNE_H

#include "graft/embed/compile.h"

/* Runs the passes, and writes the tasks that the codegens list as JSON. Measures nothing. */
GRAFT_API graft_code graft_source_extract_tasks(graft_source* source,
                                                const graft_compile_options* options,
                                                graft_writer json);

typedef struct graft_tune_progress {
  uint64_t size;
  graft_str stage; /* "profiling", "searching" or "confirming". */
  uint64_t trials; /* In this run, the failed ones included. */
  uint64_t failures;
  double seconds_spent;
  double seconds_left; /* An estimate; negative if there is none yet. */
  /* One inference before this run, and with the winners confirmed so far. Zero if unknown. */
  double before_ms;
  double best_ms;
} graft_tune_progress;

/* NULL stands for options that are all zero. */
typedef struct graft_tune_options {
  uint64_t size;
  graft_str strategy; /* Empty: the default. */
  graft_str runner;   /* Empty: "local". */
  uint64_t seed;

  /* The search ends at either limit, or when the strategy has no more to try. Zero is no limit, but
   * if both are zero the limit is 300 seconds. The seconds include confirming the winners. */
  uint64_t trials;
  double seconds;

  /* Optional. Called often, on the thread that tunes. It must not call into libgraft. */
  void (*on_progress)(void* self, const graft_tune_progress* progress);
  void* self;

  /* If it has a function, it gets the summary as JSON, also if the call fails once it has tasks. */
  graft_writer summary;

  /* The sizes at which open dimensions are tuned, unless examples give them. Each entry has a
   * dimension's name, and its value in each of some cases, or one value for all. */
  const graft_named_shape* sizes;
  uint64_t size_count;
} graft_tune_options;

/* Tunes the model into `options->database`, which is made if there is none. Unlike other calls, one
 * that fails or is cancelled keeps what it has measured. It fails if all its trials did. */
GRAFT_API graft_code graft_source_tune(graft_source* source, const graft_compile_options* options,
                                       const graft_tune_options* tune);

/* Measures other machines' candidates through the runner, which means running the code that they
 * send. It ends only by failing, or with GRAFT_CANCELLED. */
GRAFT_API graft_code graft_session_serve(graft_session* session, graft_str runner,
                                         graft_cancellation cancellation);

/* Adds the records of `sources` to `target`, which is made if there is none. */
GRAFT_API graft_code graft_database_merge(graft_str target, const graft_str* sources,
                                          uint64_t source_count);

/* Writes each record as a line of JSON. */
GRAFT_API graft_code graft_database_export(graft_str database, graft_writer lines);

#endif
