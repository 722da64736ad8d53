#include "support/history.hpp"

namespace graft::strategies {
namespace {

// It starts at the default, so that a search which is cut short has looked near that.
class Grid {
 public:
  Grid(const Space& space, uint64_t /*seed*/, const Context& /*context*/)
      : history_(space), odometer_(space, space.defaults()) {}

  Configurations propose(size_t most) {
    Configurations proposals;
    odometer_.fill(history_, most, proposals);
    return proposals;
  }
  void observe(const Observation& seen) { history_.observe(seen); }

 private:
  History history_;
  Odometer odometer_;
};

}  // namespace
}  // namespace graft::strategies

GRAFT_PLUGIN(R"json({
  "name": "grid",
  "version": "0.1.0",
  "abi": [1, 1],
  "description": "Tries every valid configuration in order",
  "provides": [{"kind": "search"}]
})json",
             graft::search<graft::strategies::Grid>("grid"))
