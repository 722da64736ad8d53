// The pattern table: which nodes become which operator of the library, and on what conditions.
#pragma once

#include "clml/network.hpp"
#include "graft/cxx/pattern.hpp"

namespace graft::clml {

// The nodes of a match by their roles, in the order that they run. Only `core` is always there.
struct Chain {
  Node pad;
  Node core;
  Node bias;
  Node norm;
  Node activation;

  std::vector<Node> nodes() const;
  Value result() const { return nodes().back().output(); }
};

// A chain in the library's terms.
struct Call {
  std::vector<Value> inputs;
  std::map<std::string, Numbers> attributes;
  std::map<std::string, Value> parameters;
};

struct Constraint {
  std::string_view demand;  // Completes "conv2d needs ...".
  bool (*holds)(const Chain&);
};

struct Row {
  std::string_view type;
  pattern::Pattern pattern;
  std::vector<Constraint> constraints;  // Beyond those on all tensors. Each relies on the earlier.
  Call (*describe)(const Chain&);
};

// A row and the chain that it takes, or else the reason why there is none.
struct Verdict {
  const Row* row = nullptr;
  Chain chain;
  std::string reason;
};

// Tries the rows in order on chains that end in `root`. `operator_types` are those of the library,
// or nothing if it is taken to have all. `largest_buffer` is the device's, in bytes. `is_free` says
// whether a node may still be taken.
Verdict look_up(Node root, const std::optional<std::string>& operator_types, int64_t largest_buffer,
                const std::function<bool(Node)>& is_free);

}  // namespace graft::clml
