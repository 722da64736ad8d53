#include "support/history.hpp"

namespace graft::strategies {
namespace {

class Random {
 public:
  Random(const Space& space, uint64_t seed, const Context& /*context*/)
      : history_(space), dice_(seed) {}

  Configurations propose(size_t most) {
    Configurations proposals;
    dice_.fill(history_, most, proposals);
    return proposals;
  }
  void observe(const Observation& seen) { history_.observe(seen); }

 private:
  History history_;
  Dice dice_;
};

}  // namespace
}  // namespace graft::strategies

GRAFT_PLUGIN(R"json({
  "name": "random",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Tries valid configurations at random, none twice",
  "provides": [{"kind": "search"}]
})json",
             graft::search<graft::strategies::Random>("random"))
