#include "graft/runner.hpp"

namespace {

// It measures within `submit`, so that nothing is built meanwhile.
class Local {
 public:
  Local(graft::Bench bench, graft::Outcomes outcomes, const graft::Context& /*context*/)
      : bench_(bench), outcomes_(outcomes) {}

  void submit(const graft::Job& job, const graft::Context& context) const {
    outcomes_.deliver(job.id, bench_.measure(job, context));
  }
  void collect(const graft::Context& /*context*/) const {}

 private:
  graft::Bench bench_;
  graft::Outcomes outcomes_;
};

}  // namespace

GRAFT_PLUGIN(R"json({
  "name": "local",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Measures candidates on this machine, one at a time, in a worker process",
  "provides": [{"kind": "runner"}]
})json",
             graft::runner<Local>("local"))
