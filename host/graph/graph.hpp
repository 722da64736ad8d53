// The host's graph. graph.h states what the edits do; here they throw graft::Error, and then have
// changed nothing. References and spans are valid until the next edit.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "graph/extents.hpp"
#include "graph/operation.hpp"
#include "graph/provenance.hpp"
#include "graph/type.hpp"

// A Graph* converts to the handle that plugins get, and Graph::of converts back.
struct graft_graph {};

namespace graft::host {

class Graph;

// Runs a graph that has no inputs and only static types, and yields each output's elements.
using Evaluator = std::function<std::vector<Constant>(const Graph&)>;

// The schemas of the ops that plugins define. Null is none.
using PluginOps = std::shared_ptr<const std::vector<Schema>>;

// What has to hold of the symbols' values, or else the run fails.
struct Condition {
  graft_extent left = 0;
  graft_relation relation = GRAFT_RELATION_EQUAL;
  graft_extent right = 0;
  std::string reason;
  graft_extent guard = 1;  // The condition is waived when this is 0.
};

// A symbol that a run reads off a value.
struct Measure {
  static constexpr int64_t kElement = -1;

  graft_extent symbol = 0;
  graft_value value = GRAFT_NONE;
  int64_t axis = kElement;  // Otherwise it is the extent of that axis of a result of control flow.
};

struct ValueData {
  Type type;
  std::string name;  // Of an input.
  std::optional<Constant> constant;
  graft_node producer = GRAFT_NONE;
  bool is_input = false;
  bool is_removed = false;
  std::vector<graft_node> users;       // In no order; once for each read.
  std::vector<uint32_t> user_inputs;   // Which input of users[i] this is.
  std::vector<uint32_t> output_slots;  // Where it stands among the graph's outputs.
  std::vector<uint32_t> measure_slots;

  bool is_output() const { return !output_slots.empty() || !measure_slots.empty(); }
  bool is_used() const { return !users.empty() || is_output(); }
};

struct NodeData {
  std::shared_ptr<const Operation> operation;
  std::shared_ptr<const Provenance> provenance;  // Never null.
  std::vector<graft_value> inputs;
  std::vector<graft_value> outputs;
  std::vector<uint32_t> use_slots;  // Where it stands among the users of inputs[i].
  bool is_removed = false;
  bool has_inherited = false;  // Whether `replace` has passed a provenance on to it.

  std::string_view op() const { return operation->name(); }
  const std::vector<std::string>& sources() const { return provenance->sources(); }
};

class Graph : public graft_graph {
 public:
  explicit Graph(PluginOps plugin_ops);
  Graph() : Graph(PluginOps()) {}
  // An empty graph with the symbols, the plugin ops and the evaluator of another.
  static Graph sibling_of(const Graph& other);
  // A copy has the same handles, and shares the constants. It takes time linear in the nodes.
  Graph(const Graph& other);
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph other) noexcept;
  ~Graph() = default;

  static Graph& of(graft_graph* handle) { return *static_cast<Graph*>(handle); }
  static const Graph& of(const graft_graph* handle) { return *static_cast<const Graph*>(handle); }

  // Each after those that it reads from, and otherwise oldest first. Throws on a cycle.
  const std::vector<graft_node>& nodes() const;
  size_t node_count() const { return state_.node_count; }
  // A removed node keeps its operation and nothing else; a removed value is an error.
  const NodeData& node(graft_node id) const;
  const ValueData& value(graft_value id) const;
  const Type& type(graft_value id) const { return value(id).type; }
  // Above every handle so far, to size tables by.
  size_t node_id_limit() const { return state_.nodes.size(); }
  size_t value_id_limit() const { return state_.values.size(); }

  const std::vector<graft_value>& inputs() const { return state_.inputs; }
  const std::vector<graft_value>& outputs() const { return state_.outputs; }
  const std::vector<std::string>& output_names() const { return state_.output_names; }

  ExtentTable& extents() const { return *state_.extents; }
  // Whether a symbol occurs in a type or an attribute.
  bool is_symbolic() const;
  bool is_symbolic(graft_node id) const;
  // Each that the graph or the node mentions, once. The graph's are sorted by name.
  const Extents& symbols() const;
  Extents symbols_of(graft_node id) const;
  const std::vector<Condition>& conditions() const { return state_.conditions; }
  const std::vector<Measure>& measures() const { return state_.measures; }
  // For messages: "node 'conv1' (conv)", or "an unnamed node (conv)".
  std::string label(graft_node id) const;

  graft_extent add_symbol(std::string_view name, Bounds bounds);
  // Keeps no condition that always holds, and throws on one that never does.
  void require(Condition condition);
  void measure(const Measure& measure);
  // Drops all but the first so many.
  void truncate_conditions(size_t count);
  void truncate_measures(size_t count);

  // Inputs have different names. Outputs need not.
  graft_value add_input(std::string name, Type type);
  void add_output(std::string name, graft_value id);
  void clear_outputs();
  // For an input that nothing reads.
  void remove_input(graft_value id);
  // Elements that are not aligned for their type are copied.
  graft_value add_constant(Type type, Constant elements);
  // Turns an input into a constant.
  void bind_input(graft_value id, Constant elements);
  graft_node add_node(std::string_view op, std::span<const graft_value> inputs,
                      std::span<const graft_attribute> attributes, std::string_view source = {},
                      Bodies bodies = {});
  // Adds a node like one of another graph with the same ExtentTable.
  graft_node add_node_like(const NodeData& model, std::span<const graft_value> inputs);

  void replace(graft_value old_value, graft_value new_value);
  void set_input(graft_node id, uint32_t index, graft_value new_value);
  void discard(graft_node id);
  // The new ones take and give what the old ones do.
  void set_bodies(graft_node id, Bodies bodies);
  void set_metadata(graft_node id, std::string_view key, std::string_view text);
  void set_provenance(graft_node id, std::shared_ptr<const Provenance> provenance);

  // Removes the nodes that no output needs.
  void remove_dead_nodes();
  // Lets go of the constants that nothing reads. Plugins may hold those until their call returns,
  // so no edit does this by itself; a commit does.
  void release_unused_constants();

  // Copies and parts of the graph inherit it.
  void set_evaluator(Evaluator evaluator);
  const Evaluator& evaluator() const { return state_.evaluator; }
  const PluginOps& plugin_ops() const { return state_.plugin_ops; }
  void forget_plugin_ops() { state_.plugin_ops = nullptr; }

  // Stays the same for as long as the graph does.
  uint64_t edit_count() const { return state_.edit_count; }

  bool is_read_only() const { return read_only_loans_ > 0; }

 private:
  friend class Transaction;
  friend class ReadOnlyLoan;

  struct State {
    std::vector<NodeData> nodes = std::vector<NodeData>(1);  // No handle is 0.
    std::vector<ValueData> values = std::vector<ValueData>(1);
    size_t node_count = 0;
    std::vector<graft_value> inputs;
    std::unordered_set<std::string> input_names;
    std::vector<graft_value> outputs;
    std::vector<std::string> output_names;
    std::vector<Condition> conditions;
    std::vector<Measure> measures;
    std::shared_ptr<ExtentTable> extents;
    Evaluator evaluator;
    PluginOps plugin_ops;
    uint64_t edit_count = 0;
  };

  void begin_edit();
  void forget_summaries();
  NodeData& live_node(graft_node id);
  graft_value add_value(ValueData data);
  graft_node insert(std::shared_ptr<const Operation> operation, std::span<const graft_value> inputs,
                    std::shared_ptr<const Provenance> provenance);
  void check_same_type(graft_value old_value, graft_value new_value) const;
  void link(graft_node id, uint32_t index, graft_value input);
  void unlink(graft_node id, uint32_t index);
  bool is_unused(graft_node id) const;
  // The provenance of removed nodes, readers first.
  using Legacy = std::vector<std::shared_ptr<const Provenance>>;
  Legacy remove_if_unused(graft_node id);
  void bequeath(const Legacy& legacy, graft_node replaced, graft_node heir);

  State state_;
  mutable std::mutex order_mutex_;
  mutable std::optional<std::vector<graft_node>> order_;
  mutable std::optional<Extents> symbols_;
  mutable std::atomic<int> read_only_loans_ = 0;
};

// Undoes all edits made during its life, unless it is committed.
class Transaction {
 public:
  explicit Transaction(Graph& graph) : graph_(graph), before_(graph.state_) {}
  Transaction(const Transaction&) = delete;
  Transaction& operator=(const Transaction&) = delete;
  ~Transaction() { rollback(); }

  // Does not verify the graph. Releases the constants that are no longer read.
  void commit();
  void rollback() noexcept;

 private:
  Graph& graph_;
  std::optional<Graph::State> before_;
};

// While one lives, every edit fails with GRAFT_INVALID_USAGE. Several may, on any threads.
class ReadOnlyLoan {
 public:
  explicit ReadOnlyLoan(const Graph& graph) : graph_(graph) { ++graph_.read_only_loans_; }
  ReadOnlyLoan(const ReadOnlyLoan&) = delete;
  ReadOnlyLoan& operator=(const ReadOnlyLoan&) = delete;
  ~ReadOnlyLoan() { --graph_.read_only_loans_; }

  const graft_graph* handle() const { return &graph_; }

 private:
  const Graph& graph_;
};

// The nodes that `roots` need, roots included, each after those that it reads from. The walk ends
// at nodes that are older than `first`.
std::vector<graft_node> nodes_behind(const Graph& graph, std::span<const graft_node> roots,
                                     graft_node first = GRAFT_NONE);

// Throws `invalid_input` on a cycle, or a node whose types do not follow from its inputs.
void verify(const Graph& graph);

}  // namespace graft::host
