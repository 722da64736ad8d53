// What a node keeps through edits: the names that it has in the model, and plugins' notes.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "graft/cxx/error.hpp"
#include "graph/limits.hpp"

namespace graft::host {

using Metadata = std::map<std::string, std::string, std::less<>>;

// Immutable, so that nodes and copies of a graph share it.
class Provenance {
 public:
  Provenance() = default;
  Provenance(std::vector<std::string> sources, Metadata metadata)
      : sources_(std::move(sources)), metadata_(std::move(metadata)) {
    if (sources_.size() > kMaxSources) sources_.resize(kMaxSources);
    for (const std::string& source : sources_) views_.push_back(borrow(source));
  }
  Provenance(const Provenance&) = delete;
  Provenance& operator=(const Provenance&) = delete;

  const std::vector<std::string>& sources() const { return sources_; }
  std::span<const graft_str> source_views() const { return views_; }
  const Metadata& metadata() const { return metadata_; }

 private:
  std::vector<std::string> sources_;
  std::vector<graft_str> views_;
  Metadata metadata_;
};

}  // namespace graft::host
