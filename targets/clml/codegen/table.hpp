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
  int least_level = 0;  // 3 for an operator that may use polynomials.
};

// A row and the chain that it takes, or else the reason why there is none.
struct Verdict {
  const Row* row = nullptr;
  Chain chain;
  std::string reason;
};

struct Limits {
  std::string operator_types;  // The library's.
  int64_t largest_buffer;      // The device's, in bytes.
  int opt_level;
};

// On a node that is for the backend beyond the library's border.
inline constexpr std::string_view kOutsideNote = "beyond_clml";

// Tries the rows in order on chains that end in `root`. `is_free` says whether a node may still be
// taken.
Verdict look_up(Node root, const Limits& limits, const std::function<bool(Node)>& is_free);

}  // namespace graft::clml
