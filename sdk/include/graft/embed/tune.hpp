// Tuning. tune.h states what each function does.
//
//   graft::embed::tune(source, {.database = "tuning.db"}, {.seconds = 60});
//   graft::embed::Model model = source.compile({.database = "tuning.db"});
#pragma once

#include "graft/embed/session.hpp"

namespace graft::embed {

struct TuneOptions {
  std::string strategy;
  std::string runner;
  uint64_t seed = 0;
  uint64_t trials = 0;
  double seconds = 0;
  std::function<void(const graft_tune_progress&)> on_progress;  // Must not throw.
  std::string* summary = nullptr;  // Gets the summary as JSON, also when the call throws.
  std::vector<NamedShape> sizes;   // Of open dimensions, in each case that is tuned.
};

inline std::string extract_tasks(const Source& source, const CompileOptions& options = {}) {
  return detail::collect(graft_source_extract_tasks, source.get(), detail::COptions(options).get());
}

inline void tune(const Source& source, const CompileOptions& compile,
                 const TuneOptions& options = {}) {
  graft_tune_options tune{sizeof tune,  borrow(options.strategy), borrow(options.runner),
                          options.seed, options.trials,           options.seconds};
  if (options.on_progress) {
    tune.on_progress = [](void* self, const graft_tune_progress* progress) noexcept {
      static_cast<const TuneOptions*>(self)->on_progress(*progress);
    };
    tune.self = const_cast<TuneOptions*>(&options);
  }
  if (options.summary) {
    options.summary->clear();
    tune.summary = writer_to(*options.summary);
  }
  std::vector<graft_named_shape> sizes;
  sizes.reserve(options.sizes.size());
  for (const auto& [name, values] : options.sizes)
    sizes.push_back({borrow(name), values.data(), values.size()});
  tune.sizes = sizes.data();
  tune.size_count = sizes.size();
  detail::check(graft_source_tune(source.get(), detail::COptions(compile).get(), &tune));
}

inline void serve(const Session& session, std::string_view runner,
                  const std::atomic<bool>* cancelled) {
  detail::check(
      graft_session_serve(session.get(), borrow(runner), detail::cancellation_of(cancelled)));
}

inline void merge_databases(std::string_view target, const std::vector<std::string>& sources) {
  detail::check(
      graft_database_merge(borrow(target), detail::borrow_all(sources).data(), sources.size()));
}

inline std::string export_database(std::string_view database) {
  return detail::collect(graft_database_export, borrow(database));
}

}  // namespace graft::embed
