/* Tunable tasks: the places where a codegen has a choice that only measuring can settle.
 *
 * A codegen that has such choices states each to `choose` while it compiles, and does as it is
 * told. That one call serves to list tasks, to build a candidate and to apply a database. */
#ifndef GRAFT_TUNING_H
#define GRAFT_TUNING_H

#include "graft/graph.h"

/* To a strategy, a kind that it does not know is `value_count` choices without an order. */
typedef uint32_t graft_knob_kind;
enum {
  GRAFT_KNOB_NUMBER = 1, /* One of `numbers`, which rise. Neighbours tend to behave alike. */
  GRAFT_KNOB_FLAG = 2,   /* Off or on: two values. */
  GRAFT_KNOB_LABEL = 3   /* One of `labels`, which differ and have no order. */
};

/* Names and labels consist of letters, digits, '-', '_' and '.'. Records hold names and values, so
 * they stay valid when a knob gains values. */
typedef struct graft_knob {
  uint64_t size;
  graft_str name;
  graft_knob_kind kind;
  uint32_t value_count;
  uint32_t default_index;
  const int64_t* numbers;
  const graft_str* labels;
} graft_knob;

/* A configuration is an array with one uint32_t for each knob: the index of its value. */
typedef struct graft_space {
  uint64_t size;
  const graft_knob* const* knobs; /* At least one. */
  uint64_t knob_count;
  uint64_t feature_count;
  void* data;

  /* Returns nonzero if the configuration can be built, as the default must. It then also writes
   * numbers that may predict the speed to `features`, unless that is NULL. It is called thousands
   * of times, from one thread at a time, and cannot fail. NULL: all are valid, without features. */
  int32_t (*assess)(void* data, const uint32_t* config, double* features);

  /* Optional. The host keeps `data` past the compile and the codegen's instance, and calls this
   * once when it is done with it, also if `choose` fails. */
  void (*release)(void* data);
} graft_space;

/* Tasks are the same if their nodes are, whatever their constants hold, and so are `name` and
 * `setting`. Several may have the same nodes. One whose knobs are all labels chooses among plans:
 * the tuner settles those first, and then lists the tasks again. */
typedef struct graft_task {
  uint64_t size;
  graft_str name; /* For people, such as "conv 3x3 3136x64x576". */

  /* The task computes `outputs` from `inputs` and constants, with all the nodes between. */
  const graft_value* inputs;
  uint64_t input_count;
  const graft_value* outputs;
  uint64_t output_count;

  /* All else that shapes the kernel and is not in the codegen's fingerprint, in the codegen's own
   * words: the layouts of those tensors, and what it reads from the context. */
  graft_str setting;

  const graft_space* space;

  /* Nonzero if it has no work at the sizes of `graft_tuning.symbols`, and so cannot be timed. */
  uint64_t is_idle;
} graft_task;

/* Comes with the payload builder, and lives as long. Use it from one thread at a time. */
typedef struct graft_tuning graft_tuning;
struct graft_tuning {
  uint64_t size;

  /* Zero if the host only lists tasks: `compile` may return once it has stated them. */
  int32_t needs_payload;

  /* Nonzero if the partition is one task's nodes alone, with its inputs and outputs in order. The
   * codegen then restores `setting`, states that task again, and may fail the compile with
   * GRAFT_INVALID_CANDIDATE.
   *
   * A candidate's time is that of the kernels which the runtime records with `sources`. So those
   * that only convert to and from the setting's layouts should have none. If the runtime records no
   * such kernel, the whole run counts, with the copies to and from its device. */
  int32_t is_candidate;
  graft_str setting;

  /* Writes the valid configuration to use. Fails on a malformed task. */
  graft_code (*choose)(graft_tuning* tuning, const graft_task* task, uint32_t* config);

  /* The values at which the partition's symbols are tuned, or NULL. They must not change a task. */
  const int64_t* symbols;
};

#endif
