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

enum class CodegenStep : uint64_t { probe, open, fingerprint, offer, compile };

// The nodes of a graph in a record.
class NodeCoder {
 public:
  explicit NodeCoder(const Graph& graph) : nodes_(graph.nodes()), places_(graph.node_id_limit()) {
    for (size_t i = 0; i < nodes_.size(); ++i) places_[nodes_[i]] = i;
  }

  void write(RecordWriter& record, const Nodes& nodes) const {
    record.add_list(nodes, [&](graft_node node) { record.add_number(places_[node]); });
  }
  Nodes read(RecordReader& record) const {
    return record.list([&] {
      const uint64_t place = record.number();
      if (place >= nodes_.size()) throw internal_error("a worker's message is damaged");
      return nodes_[place];
    });
  }

  // Those of more than one node.
  void write(RecordWriter& record, const Clusters& clusters) const {
    Nodes joined = clusters.in_order();
    std::erase_if(joined, [&](graft_node cluster) { return clusters.members(cluster).size() < 2; });
    record.add_list(joined, [&](graft_node cluster) { write(record, clusters.members(cluster)); });
  }
  std::vector<Nodes> read_groups(RecordReader& record) const {
    return record.list([&] { return read(record); });
  }

 private:
  const Nodes& nodes_;
  std::vector<size_t> places_;
};

RecordWriter start_request(CodegenStep step, const Extension& backend) {
  RecordWriter record;
  record.add_number(static_cast<uint64_t>(step));
  record.add_text(backend.name());
  return record;
}

Parts send(WorkerProcess& worker, const Compilation& compilation, const RecordWriter& record,
           const Graph* graph = nullptr) {
  Parts request{Constant::copy_of(record.bytes())};
  if (graph) append_graph(request, *graph);
  return call_isolated(worker, compilation.context, kCodegenService, std::move(request),
                       GRAFT_BUILD_TIMEOUT, compilation.cancellation);
}

class IsolatedCodegen : public Codegen {
 public:
  IsolatedCodegen(const Compilation& compilation, const Extension& codegen)
      : compilation_(compilation), codegen_(codegen), worker_(compilation.context) {
    const Parts reply = send(worker_, compilation_, start_request(CodegenStep::open, codegen_));
    RecordReader answer(reply.at(0).bytes());
    payload_version_ = answer.number();
    can_export_ = answer.number() != 0;
  }

  uint64_t payload_version() const override { return payload_version_; }
  bool can_export() const override { return can_export_; }

  std::string fingerprint() override {
    const Parts reply =
        send(worker_, compilation_, start_request(CodegenStep::fingerprint, codegen_));
    return RecordReader(reply.at(0).bytes()).text();
  }

  Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
               bool is_expansion) override {
    const NodeCoder coder(graph);
    RecordWriter request = start_request(CodegenStep::offer, codegen_);
    coder.write(request, nodes);
    coder.write(request, clusters);
    request.add_number(is_expansion);
    const Parts reply = send(worker_, compilation_, request, &graph);

    RecordReader answer(reply.at(0).bytes());
    Claims claims{std::vector<bool>(graph.node_id_limit())};
    for (const graft_node node : nodes) {
      claims.is_claimed[node] = answer.number() != 0;
      if (std::string reason = answer.text(); !reason.empty())
        claims.reasons[node] = std::move(reason);
    }
    for (const Nodes& group : coder.read_groups(answer)) {
      if (!clusters.merge(group)) throw internal_error("it claimed a group that forms a cycle");
    }
    return claims;
  }

  std::vector<Section> compile(const Graph& partition, std::string_view library) override {
    auto* records = dynamic_cast<Records*>(compilation_.chooser);
    RecordWriter request = start_request(CodegenStep::compile, codegen_);
    request.add_text(library);
    request.add_text(records ? records->path() : "");
    const Parts reply = send(worker_, compilation_, request, &partition);

    RecordReader answer(reply.at(0).bytes());
    std::vector<Section> sections;
    for (size_t i = 1; i < reply.size(); ++i) sections.push_back({answer.text(), reply[i]});
    if (records) records->add_tally(answer);
    return sections;
  }

 private:
  const Compilation& compilation_;
  const Extension& codegen_;
  WorkerProcess worker_;
  uint64_t payload_version_ = 0;
  bool can_export_ = false;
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
    const auto step = static_cast<CodegenStep>(arguments.number());
    name_ = arguments.text();
    const auto graph = [&] { return read_graph(std::span(request).subspan(1), relative_); };
    RecordWriter answer;
    Parts reply;
    switch (step) {
      case CodegenStep::probe: probe_runtime(arguments.number() != 0); break;
      case CodegenStep::open:
        answer.add_number(instance().payload_version());
        answer.add_number(instance().can_export());
        break;
      case CodegenStep::fingerprint: answer.add_text(instance().fingerprint()); break;
      case CodegenStep::offer: offer(graph(), arguments, answer); break;
      case CodegenStep::compile: reply = compile(graph(), arguments, answer); break;
    }
    reply.insert(reply.begin(), Constant::copy_of(answer.bytes()));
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
    const Nodes nodes = coder.read(arguments);
    Clusters clusters(graph, coder.read_groups(arguments));
    Claims claims = instance().offer(graph, nodes, clusters, arguments.number() != 0);
    for (const graft_node node : nodes) {
      answer.add_number(claims.is_claimed[node]);
      answer.add_text(claims.reasons[node]);
    }
    coder.write(answer, clusters);
  }

  Parts compile(const Graph& graph, RecordReader& arguments, RecordWriter& answer) {
    const std::string library = arguments.text();
    records_ = read_records(borrow(arguments.text()), {});
    compilation_.chooser = records_ ? &*records_ : nullptr;
    Parts contents;
    for (const auto& [name, content] : instance().compile(graph, library)) {
      answer.add_text(name);
      contents.push_back(content);
    }
    if (records_) records_->write_tally(answer);
    return contents;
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
  RecordWriter request = start_request(CodegenStep::probe, runtime);
  request.add_number(runs_here);
  WorkerProcess worker(compilation.context);
  send(worker, compilation, request);
}

Service codegen_service() {
  return [server = std::shared_ptr<Server>()](const PassContext& context,
                                              const Parts& request) mutable {
    if (!server) server = std::make_shared<Server>(context);
    return server->serve(request);
  };
}

}  // namespace graft::host
