// A request is a record of the step, the backend's name and the step's arguments, and then any
// graph. A reply is a record, and then any sections. Nodes go by their place in `Graph::nodes()`.
#include "isolation/codegen.hpp"

#include "choices/database.hpp"
#include "context/plugin_ops.hpp"
#include "isolation/worker.hpp"
#include "pipeline/evaluator.hpp"
#include "runtime/device.hpp"

namespace graft::host {
namespace {

enum class CodegenStep : uint64_t { probe, open, fingerprint, offer, compile, link };

// The nodes of a graph in a record.
class NodeCoder {
 public:
  explicit NodeCoder(const Graph& graph) : nodes_(graph.nodes()), places_(graph.node_id_limit()) {
    for (size_t i = 0; i < nodes_.size(); ++i) places_[nodes_[i]] = i;
  }

  Nodes encode(Nodes nodes) const {
    for (graft_node& node : nodes) node = places_[node];
    return nodes;
  }
  Nodes decode(Nodes places) const {
    for (graft_node& place : places) {
      if (place >= nodes_.size()) throw internal_error("a worker's message is damaged");
      place = nodes_[place];
    }
    return places;
  }

  // Those of more than one node.
  std::vector<Nodes> encode(const Clusters& clusters) const {
    std::vector<Nodes> groups;
    for (const graft_node cluster : clusters.in_order()) {
      if (clusters.members(cluster).size() > 1) groups.push_back(encode(clusters.members(cluster)));
    }
    return groups;
  }
  std::vector<Nodes> read_groups(RecordReader& record) const {
    auto groups = record.next<std::vector<Nodes>>();
    for (Nodes& group : groups) group = decode(group);
    return groups;
  }

 private:
  const Nodes& nodes_;
  Nodes places_;
};

Parts send(WorkerProcess& worker, const Compilation& compilation, const Extension& backend,
           CodegenStep step, const Graph* graph = nullptr, const auto&... arguments) {
  Parts request{RecordWriter().add(step, backend.name(), arguments...).part()};
  if (graph) append_graph(request, *graph);
  return call_isolated(worker, compilation.context, kCodegenService, std::move(request),
                       GRAFT_BUILD_TIMEOUT, compilation.cancellation);
}

class IsolatedCodegen : public Codegen {
 public:
  IsolatedCodegen(const Compilation& compilation, const Extension& codegen)
      : compilation_(compilation), codegen_(codegen), worker_(compilation.context) {
    const Parts reply = send(worker_, compilation_, codegen_, CodegenStep::open);
    RecordReader answer(reply.at(0).bytes());
    payload_version_ = answer.number();
    exports_ = answer.next<Exports>();
  }

  uint64_t payload_version() const override { return payload_version_; }
  Exports exports() const override { return exports_; }

  std::string fingerprint() override {
    const Parts reply = send(worker_, compilation_, codegen_, CodegenStep::fingerprint);
    return RecordReader(reply.at(0).bytes()).text();
  }

  Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
               bool is_expansion) override {
    const NodeCoder coder(graph);
    const Parts reply = send(worker_, compilation_, codegen_, CodegenStep::offer, &graph,
                             coder.encode(nodes), coder.encode(clusters), is_expansion);

    RecordReader answer(reply.at(0).bytes());
    Claims claims{std::vector<bool>(graph.node_id_limit())};
    for (const graft_node node : nodes) {
      claims.is_claimed[node] = answer.next<bool>();
      if (std::string reason = answer.text(); !reason.empty())
        claims.reasons[node] = std::move(reason);
      if (auto two = answer.next<std::vector<uint64_t>>(); !two.empty()) claims.costs[node] = two;
    }
    for (const Nodes& group : coder.read_groups(answer)) {
      if (!clusters.merge(group)) throw internal_error("it claimed a group that forms a cycle");
    }
    return claims;
  }

  std::vector<Section> compile(const Graph& partition, std::string_view library) override {
    auto* records = dynamic_cast<Records*>(compilation_.chooser);
    return fetch(records, CodegenStep::compile, &partition, library,
                 records ? records->path() : "");
  }

  std::vector<Section> link(std::string_view artifact) override {
    return fetch(nullptr, CodegenStep::link, nullptr, artifact);
  }

 private:
  std::vector<Section> fetch(Records* records, const auto&... request) {
    const Parts reply = send(worker_, compilation_, codegen_, request...);
    RecordReader answer(reply.at(0).bytes());
    std::vector<Section> sections;
    for (size_t i = 1; i < reply.size(); ++i) sections.push_back({answer.text(), reply[i]});
    if (records) records->add_tally(answer);
    return sections;
  }

  const Compilation& compilation_;
  const Extension& codegen_;
  WorkerProcess worker_;
  uint64_t payload_version_ = 0;
  Exports exports_ = Exports::nothing;
};

// The worker's side, for one backend.
class Server {
 public:
  explicit Server(const PassContext& context)
      : compilation_{context, {}, {}, context.error_policy()}, relative_(plugin_ops(context)) {
    relative_.set_evaluator(reference_evaluator(compilation_));
  }

  Parts serve(const Parts& request) {
    RecordReader arguments(request.at(0).bytes());
    const auto step = arguments.next<CodegenStep>();
    name_ = arguments.text();
    const auto graph = [&] { return read_graph(std::span(request).subspan(1), relative_); };
    RecordWriter answer;
    std::vector<Section> sections;
    switch (step) {
      case CodegenStep::probe: probe_runtime(arguments.next<bool>()); break;
      case CodegenStep::open: answer.add(instance().payload_version(), instance().exports()); break;
      case CodegenStep::fingerprint: answer.add(instance().fingerprint()); break;
      case CodegenStep::offer: offer(graph(), arguments, answer); break;
      case CodegenStep::compile: sections = compile(graph(), arguments); break;
      case CodegenStep::link: sections = instance().link(arguments.text()); break;
    }
    Parts reply(1);
    for (const auto& [name, content] : sections) {
      answer.add(name);
      reply.push_back(content);
    }
    if (records_ && step == CodegenStep::compile) records_->write_tally(answer);
    reply.front() = answer.part();
    return reply;
  }

 private:
  const Extension& find(Kind kind, std::string_view name) const {
    return compilation_.context.registry->get(kind, name);
  }

  Codegen& instance() {
    if (!instance_) instance_ = load_codegen(compilation_, find(Kind::codegen, name_));
    return *instance_;
  }

  void probe_runtime(bool runs_here) const {
    const Extension& runtime = find(Kind::runtime, name_);
    runtime.check_table();
    if (!runs_here) return;
    std::optional<Device> device;
    if (const std::string& needed = runtime.provision().device; !needed.empty())
      device.emplace(compilation_.context, find(Kind::device, needed));
    probe(compilation_.context, runtime, device ? &*device : nullptr);
  }

  void offer(const Graph& graph, RecordReader& arguments, RecordWriter& answer) {
    const NodeCoder coder(graph);
    const Nodes nodes = coder.decode(arguments.next<Nodes>());
    Clusters clusters(graph, coder.read_groups(arguments));
    Claims claims = instance().offer(graph, nodes, clusters, arguments.next<bool>());
    for (const graft_node node : nodes)
      answer.add(bool{claims.is_claimed[node]}, claims.reasons[node], claims.costs[node]);
    answer.add(coder.encode(clusters));
  }

  std::vector<Section> compile(const Graph& graph, RecordReader& arguments) {
    const std::string library = arguments.text();
    records_ = read_records(borrow(arguments.text()), {});
    compilation_.chooser = records_ ? &*records_ : nullptr;
    return instance().compile(graph, library);
  }

  Compilation compilation_;
  Graph relative_;
  std::string name_;
  std::optional<Records> records_;
  std::unique_ptr<Codegen> instance_;
};

}  // namespace

std::unique_ptr<Codegen> isolate_codegen(const Compilation& compilation, const Extension& codegen) {
  return std::make_unique<IsolatedCodegen>(compilation, codegen);
}

void probe_in_worker(const Compilation& compilation, const Extension& runtime, bool runs_here) {
  WorkerProcess worker(compilation.context);
  send(worker, compilation, runtime, CodegenStep::probe, nullptr, runs_here);
}

Service codegen_service() {
  return [server = std::shared_ptr<Server>()](const PassContext& context,
                                              const Parts& request) mutable {
    if (!server) server = std::make_shared<Server>(context);
    return server->serve(request);
  };
}

}  // namespace graft::host
