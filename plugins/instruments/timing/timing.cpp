// Prints how long each pass took, when the context that lists the instrument ends.
#include <algorithm>
#include <iomanip>
#include <locale>
#include <sstream>

#include "graft/instrument.hpp"

namespace {

struct Row {
  std::string pass;
  double milliseconds = 0;
  int runs = 0;
  int failures = 0;

  void add(const graft::PassEvent& event) {
    milliseconds += event.milliseconds;
    ++runs;
    failures += event.outcome != GRAFT_OK;
  }
};

class Timing : public graft::Instrument {
 public:
  void after_pass(const graft::PassEvent& event, const graft::Context& /*context*/) override {
    const auto known = std::ranges::find(rows_, event.pass, &Row::pass);
    (known != rows_.end() ? *known : rows_.emplace_back(Row{std::string(event.pass)})).add(event);
    total_.add(event);
  }

  void exit(const graft::Context& context) override {
    if (rows_.empty()) return context.log(GRAFT_LOG_OUTPUT, "timing: no pass ran\n");
    std::ostringstream table;
    table.imbue(std::locale::classic());
    table << std::fixed << std::setprecision(3) << "        ms  runs  pass\n";
    rows_.push_back(total_);
    for (const Row& row : rows_) {
      table << std::setw(10) << row.milliseconds << std::setw(6) << row.runs << "  " << row.pass;
      if (row.failures > 0) table << " (" << row.failures << " failed)";
      table << '\n';
    }
    context.log(GRAFT_LOG_OUTPUT, table.str());
  }

 private:
  std::vector<Row> rows_;  // In the order of their first runs.
  Row total_{"total"};
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "timing",
  "version": "0.1.0",
  "abi": [1, 1],
  "op_set": 1,
  "symbolic_extents": true,
  "description": "Prints how long each pass took",
  "provides": [{"kind": "instrument", "name": "timing"}]
})",
             graft::instrument<Timing>("timing"))
