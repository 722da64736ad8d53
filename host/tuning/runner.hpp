// A runner's instance, and the bench that it may measure on. runner.h states the rules.
#pragma once

#include "context/call.hpp"
#include "graft/runner.h"
#include "tuning/job.hpp"

namespace graft::host {

class Bench : public graft_bench {
 public:
  Bench(const PassContext& context, graft_cancellation cancellation);

 private:
  Constant report_on(const graft_job& job);

  WorkerProcess worker_;
  graft_cancellation cancellation_;
};

// The inputs, and then any expected outputs, that several jobs have.
struct Sample {
  std::string name;  // Letters and digits.
  Parts parts;
  std::vector<Dims> input_shapes;
};

struct Job {
  Procedure procedure;
  Sample tensors;
  Parts artifacts;
};

struct Outcome {
  Timings timings;  // One for each artifact.
  bool is_runners_fault = false;
};

class Runner : private graft_outcomes {
 public:
  using Receiver = std::function<void(const Outcome&)>;

  // `context` outlives it.
  Runner(const PassContext& context, const Extension& extension, graft_cancellation cancellation);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner() { table_.destroy(instance_); }

  const Extension& extension() const { return extension_; }
  size_t outstanding() const { return waiting_.size(); }

  // Each job's receiver is called once, from one of these two. They throw only what a receiver
  // throws, or a cancellation.
  void submit(Job job, Receiver receiver);
  void collect();

 private:
  struct Waiting {
    size_t artifact_count;
    Receiver receiver;
    std::optional<Outcome> outcome;
  };

  void settle(uint64_t job, Outcome outcome);
  void fail(uint64_t job, const Error& error);
  void hand_over();

  const PassContext& context_;
  const Extension& extension_;
  graft_cancellation cancellation_;
  Bench bench_;
  graft_runner table_;
  void* instance_ = nullptr;
  uint64_t job_count_ = 0;
  std::map<uint64_t, Waiting> waiting_;
};

// Runs the runner's far end.
void serve(const PassContext& context, const Extension& runner, graft_cancellation cancellation);

}  // namespace graft::host
