// Writing a runner in C++: a class with these members. runner.h states what each does.
//
//   Runner(graft::Bench, graft::Outcomes, const graft::Context&);
//   void submit(const graft::Job&, const graft::Context&);
//   void collect(const graft::Context&);
//   static void serve(graft::Bench, const graft::Context&);  // optional
#pragma once

#include <span>
#include <string>
#include <vector>

#include "graft/cxx/plugin.hpp"
#include "graft/runner.h"

namespace graft {

// Borrows its parts.
struct Job {
  struct Part {
    std::string_view name;
    std::string_view bytes;
  };
  uint64_t id = 0;
  std::vector<Part> parts;
  double seconds = 0;
};

// This and Outcomes are cheap handles.
class Bench {
 public:
  explicit Bench(graft_bench* bench) : bench_(bench) {}

  // Returns the report.
  std::string measure(const Job& job, const Context& context) const {
    std::vector<graft_job_part> parts;
    parts.reserve(job.parts.size());
    for (const auto& [name, bytes] : job.parts) {
      const graft_str content = borrow(bytes);
      parts.push_back({borrow(name), {content.data, content.length}});
    }
    const graft_job lent{sizeof lent, job.id, parts.data(), parts.size(), job.seconds};
    std::string report;
    if (const graft_code code = bench_->measure(bench_, context.call(), &lent, writer_to(report)))
      throw Error(code, "the job was not measured");
    return report;
  }

 private:
  graft_bench* bench_;
};

class Outcomes {
 public:
  explicit Outcomes(graft_outcomes* outcomes) : outcomes_(outcomes) {}

  void deliver(uint64_t job, std::string_view report) const {
    outcomes_->deliver(outcomes_, job, {report.data(), report.size()});
  }
  void give_up(uint64_t job, graft_code code, std::string_view message) const {
    outcomes_->give_up(outcomes_, job, code, borrow(message));
  }

 private:
  graft_outcomes* outcomes_;
};

template <class Runner>
Provided runner(std::string_view name) {
  static constexpr graft_runner kTable{
      .size = sizeof(graft_runner),
      .data = nullptr,
      .create =
          [](void*, const graft_call* call, graft_bench* bench, graft_outcomes* outcomes,
             void** self) {
            return guard(
                call, [&] { *self = new Runner(Bench(bench), Outcomes(outcomes), Context(call)); });
          },
      .destroy = detail::destroy_instance<Runner>,
      .submit =
          [](void* self, const graft_call* call, const graft_job* lent) {
            return guard(call, [&] {
              Job job{lent->id, {}, lent->seconds};
              for (const auto& [part, bytes] : std::span(lent->parts, lent->part_count))
                job.parts.push_back(
                    {view(part), {static_cast<const char*>(bytes.data), bytes.length}});
              static_cast<Runner*>(self)->submit(job, Context(call));
            });
          },
      .collect =
          [](void* self, const graft_call* call) {
            return guard(call, [&] { static_cast<Runner*>(self)->collect(Context(call)); });
          },
      .serve =
          [] {
            decltype(graft_runner::serve) function = nullptr;
            if constexpr (requires { &Runner::serve; }) {
              function = [](void*, const graft_call* call, graft_bench* bench) {
                return guard(call, [&] { Runner::serve(Bench(bench), Context(call)); });
              };
            }
            return function;
          }()};
  return {GRAFT_RUNNER_INTERFACE, name, &kTable};
}

}  // namespace graft
