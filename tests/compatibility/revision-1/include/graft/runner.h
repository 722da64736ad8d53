/* A runner takes jobs to where they are measured, and brings back the reports. A job is compiled
 * candidates with their inputs and right outputs, in a form that only Graft reads. So a runner
 * knows no backend, and the machine at its far end needs only runtimes. */
#ifndef GRAFT_RUNNER_H
#define GRAFT_RUNNER_H

#include "graft/plugin.h"

#define GRAFT_RUNNER_INTERFACE "graft.runner/1"

typedef struct graft_job_part {
  /* Within one instance, parts of the same name are the same bytes, and need to travel only once.
   * Empty for one that no other job has. It consists of letters and digits. */
  graft_str name;
  graft_bytes bytes;
} graft_job_part;

typedef struct graft_job {
  uint64_t size;
  uint64_t id; /* Unique within the instance. */
  const graft_job_part* parts;
  uint64_t part_count;
  double seconds; /* The longest that measuring it can take. */
} graft_job;

/* This machine's means of measuring. Use it from one thread at a time. */
typedef struct graft_bench graft_bench;
struct graft_bench {
  uint64_t size;

  /* Measures the job in a worker process, and writes its report. A candidate that is wrong, hangs
   * or crashes is no failure, and neither is a damaged job: the report tells of them. Fails
   * only if the call is cancelled. Only the bytes of the job's parts count, in their order. */
  graft_code (*measure)(graft_bench* bench, const graft_call* call, const graft_job* job,
                        graft_writer report);
};

/* Takes the outcome of each job, during `submit` or `collect` and on that call's thread. Only the
 * first for a job counts, so a job that was measured twice does no harm. Neither can fail. */
typedef struct graft_outcomes graft_outcomes;
struct graft_outcomes {
  uint64_t size;
  void (*deliver)(graft_outcomes* outcomes, uint64_t job, graft_bytes report);
  /* For a job that will get no report. */
  void (*give_up)(graft_outcomes* outcomes, uint64_t job, graft_code code, graft_str message);
};

typedef struct graft_runner {
  uint64_t size;
  void* data; /* Handed back to `create` and `serve`. */

  /* An instance serves one tuning run, which ends if this fails. `bench` and `outcomes` live until
   * `destroy`, which may come while jobs are out. */
  graft_code (*create)(void* data, const graft_call* call, graft_bench* bench,
                       graft_outcomes* outcomes, void** instance);
  void (*destroy)(void* instance);

  /* Sends the job off, or measures it. A failure is that job's outcome. The host does not build
   * during the call, so a runner that measures on this machine should do so here. */
  graft_code (*submit)(void* instance, const graft_call* call, const graft_job* job);

  /* Called while jobs are out. Waits until it has handed over an outcome, or for about a second.
   * Every job must get one in the end. A failure is the outcome of all that are out. */
  graft_code (*collect)(void* instance, const graft_call* call);

  /* Optional. The far end: measures other machines' jobs until the call is cancelled. */
  graft_code (*serve)(void* data, const graft_call* call, graft_bench* bench);
} graft_runner;

#endif
