// A strategy has to propose valid configurations, whatever it is told of them.
#include <cmath>
#include <list>
#include <set>

#include "check/examination.hpp"
#include "graft/search.hpp"

namespace graft::check {
namespace {

constexpr int kRounds = 60;
constexpr uint64_t kBatch = 4;

// A tile whose sides share a number of registers.
class TileSpace : public graft_space {
 public:
  TileSpace(int64_t registers, Host host)
      : graft_space{sizeof(graft_space), nullptr, kKnobs.size(), 2, this, assess_tile, nullptr},
        registers_(registers) {
    for (const graft_knob& knob : kKnobs)
      listed_.push_back(resized_.emplace_back(knob, host).as<graft_knob>());
    knobs = listed_.data();
  }

  bool is_in_range(const uint32_t* config) const {
    return std::ranges::all_of(
        kKnobs, [&](const graft_knob& knob) { return *config++ < knob.value_count; });
  }
  bool is_valid(const uint32_t* config) const {
    return is_in_range(config) && kSides[config[0]] * kSides[config[1]] <= registers_ &&
           (registers_ > 1 || config[2] + config[3] == 0);
  }
  static double time_of(const Configuration& config) {
    return 1 + std::abs(config[0] - 3.0) + std::abs(config[1] - 2.0) + (0.3 * config[2]) +
           (0.1 * config[3]);
  }

 private:
  static int32_t assess_tile(void* data, const uint32_t* config, double* features) {
    if (!static_cast<const TileSpace*>(data)->is_valid(config)) return 0;
    if (features) std::copy_n(config, 2, features);
    return 1;
  }

  static constexpr std::array<int64_t, 7> kSides{1, 2, 3, 4, 6, 8, 12};
  static inline const std::array<graft_str, 3> kOrders{borrow("rows"), borrow("columns"),
                                                       borrow("blocks")};
  static inline const std::array<graft_knob, 5> kKnobs{
      {{sizeof(graft_knob), borrow("rows"), GRAFT_KNOB_NUMBER, 7, 0, kSides.data(), nullptr},
       {sizeof(graft_knob), borrow("columns"), GRAFT_KNOB_NUMBER, 7, 0, kSides.data(), nullptr},
       {sizeof(graft_knob), borrow("prefetch"), GRAFT_KNOB_FLAG, 2, 0, nullptr, nullptr},
       {sizeof(graft_knob), borrow("order"), GRAFT_KNOB_LABEL, 3, 0, nullptr, kOrders.data()},
       {sizeof(graft_knob), borrow("fixed"), GRAFT_KNOB_NUMBER, 1, 0, kSides.data(), nullptr}}};
  int64_t registers_;
  std::list<Resized> resized_;
  std::vector<const graft_knob*> listed_;
};

struct Scenario {
  int64_t registers = 24;
  size_t failure_period = 0;  // Every so many candidates fail.
  size_t backlog = 0;         // So many results are held back, and the newest come first.
  Host host = Host::oldest;
};

class Search {
 public:
  Search(const graft_search& table, const graft_call* call, const Scenario& scenario)
      : table_(table),
        call_(call),
        scenario_(scenario),
        space_(scenario.registers, scenario.host),
        lent_(static_cast<const graft_space&>(space_), scenario.host) {
    expect_success("create",
                   table.create(table.data, call, lent_.as<graft_space>(), 1, &instance_));
  }
  Search(const Search&) = delete;
  Search& operator=(const Search&) = delete;
  ~Search() { table_.destroy(instance_); }

  // All that it proposes, in order.
  std::vector<Configuration> run() {
    // The host measures the default by itself, and may have an earlier run's records.
    std::vector<Configuration> pending{Configuration(space_.knob_count)};
    if (const Configuration known{2, 1, 1, 2, 0}; space_.is_valid(known.data()))
      pending.push_back(known);
    std::vector<Configuration> all;
    bool has_proposed = true;
    for (int round = 0; round < kRounds && (has_proposed || !pending.empty()); ++round) {
      for (; pending.size() > (has_proposed ? scenario_.backlog : 0); pending.pop_back())
        observe(pending.back());
      const std::vector<Configuration> batch = propose(1 + (round % kBatch));
      has_proposed = !batch.empty();
      pending.insert(pending.end(), batch.begin(), batch.end());
      all.insert(all.end(), batch.begin(), batch.end());
    }
    return all;
  }

 private:
  static void expect_success(std::string_view function, graft_code code) {
    if (code == GRAFT_OK) return;
    throw Fault(concat("its `", function, "` failed with ", embed::code_name(code)),
                "Expect results in any order, failures without a time, and configurations that it "
                "never proposed.");
  }

  std::vector<Configuration> propose(uint64_t most) {
    constexpr uint32_t kUntouched = UINT32_MAX;
    const size_t width = space_.knob_count;
    std::vector<uint32_t> buffer(2 * kBatch * width, kUntouched);
    uint64_t count = kUntouched;
    expect_success("propose", table_.propose(instance_, call_, most, buffer.data(), &count));
    if (count > most || buffer[most * width] != kUntouched)
      throw Fault("it proposed more than it was asked for",
                  "Write at most `most`, and always set `count`.");
    std::vector<Configuration> batch;
    for (const uint32_t* config = buffer.data(); batch.size() < count; config += width) {
      batch.emplace_back(config, config + width);
      if (!space_.is_in_range(config))
        throw Fault(concat("it proposed ", batch.back(), ", which is out of range"),
                    "A configuration holds the index of each knob's value, not the value.");
      if (!space_.is_valid(config))
        throw Fault(concat("it proposed ", batch.back(), ", which is invalid"),
                    "Ask the space's `assess` (in C++, `is_valid`) before proposing.");
    }
    return batch;
  }

  void observe(const Configuration& config) {
    constexpr std::array kFailures{GRAFT_CRASH,        GRAFT_BUILD_ERROR,       GRAFT_RUN_TIMEOUT,
                                   GRAFT_WRONG_ANSWER, GRAFT_INVALID_CANDIDATE, GRAFT_DEVICE_ERROR};
    const size_t number = observed_++;
    graft_observation seen{sizeof seen, config.data(), GRAFT_OK, TileSpace::time_of(config)};
    if (const size_t period = scenario_.failure_period; period > 0 && number % period == 0)
      seen = {sizeof seen, config.data(), kFailures[number / period % kFailures.size()], 0};
    const Resized resized(seen, scenario_.host);
    const auto* lent = resized.as<graft_observation>();
    expect_success("observe", table_.observe(instance_, call_, &lent, 1));
  }

  const graft_search& table_;
  const graft_call* call_;
  Scenario scenario_;
  TileSpace space_;
  Resized lent_;
  void* instance_ = nullptr;
  size_t observed_ = 0;
};

}  // namespace

void check_strategy(Examination& exam) {
  const auto table = exam.table<graft_search>();
  exam.begin("proposals", "in an ordinary search");
  exam.with_call([&](const graft_call* call) {
    const auto search = [&](const Scenario& scenario) {
      return Search(table, call, scenario).run();
    };
    const std::vector<Configuration> proposals = search({});
    exam.begin("proposals", "with results that come late and out of order");
    search({.backlog = 6});
    exam.begin("proposals", "in a space where only the default is valid");
    search({.registers = 1});
    exam.report(Status::ok, "all are valid, also with late results and in a space of one");

    exam.begin("errors", "when every third candidate fails");
    search({.failure_period = 3});
    exam.begin("errors", "when every candidate fails");
    search({.failure_period = 1});
    exam.report(Status::ok, "it survives candidates that fail, even if all do");

    exam.begin("effect", "");
    if (proposals.empty()) {
      exam.report(Status::warning, "it proposed nothing", "Proposing none ends the search.");
    } else {
      exam.report(Status::ok,
                  concat("it proposed ", std::set(proposals.begin(), proposals.end()).size(),
                         " different configurations"));
    }

    exam.begin("life cycle", "with two instances at once", "Keep all state in the instance.");
    Search first(table, call, {});
    search({.failure_period = 2});
    if (first.run() == proposals) {
      exam.report(Status::ok, "instances are independent, and the same seed gives the same search");
    } else {
      exam.report(Status::warning, "the same seed and results gave other proposals",
                  "Draw all randomness from the seed, and keep all state in the instance.");
    }

    exam.begin("struct sizes", "with the larger structs of a newer host",
               "Take any `size` from revision 1's upwards.");
    search({.host = Host::newer});
    exam.report(Status::ok, "it works with those of the oldest host, and with larger ones");
  });

  if (const std::optional<Case> model = exam.own_model()) {
    exam.begin("your model", "");
    exam.begin(*model);
    embed::PassContext context = exam.context();
    const embed::Scope scope(context.set_bool("verify", false));
    const std::filesystem::path folder = exam.folder() / "tuning";
    std::filesystem::create_directory(folder);
    std::string summary;
    exam.compile(*model, [&](const auto& source, embed::CompileOptions options) {
      options.database = folder / "tuning.db";
      embed::tune(source, options, {.strategy = exam.name(), .trials = 8, .summary = &summary});
    });
    std::filesystem::remove_all(folder);
    exam.report(Status::ok, concat("it tuned the model for ",
                                   Json::parse(summary)["trials"].get<int64_t>(), " trials"));
  }
}

}  // namespace graft::check
