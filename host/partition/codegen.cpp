#include "partition/codegen.hpp"

#include <algorithm>
#include <utility>

#include "choices/task.hpp"
#include "graft/cxx/context.hpp"
#include "verification/constant_guard.hpp"

namespace graft::host {
namespace {

class Offer : public graft_offer {
 public:
  Offer(const Graph& whole, const Nodes& offered, Clusters& clusters, bool are_expansions)
      : graft_offer{sizeof(graft_offer), &whole, offered.data(), offered.size(),
                    are_expansions,      take,   leave,          price},
        claims{std::vector<bool>(whole.node_id_limit())},
        is_open_(whole.node_id_limit()),
        clusters_(clusters) {
    for (const graft_node node : offered) is_open_[node] = true;
  }

  Claims claims;

 private:
  bool is_open(graft_node node) const { return node < is_open_.size() && is_open_[node]; }

  static graft_code take(graft_offer* handle, const graft_node* nodes, uint64_t count) {
    Offer& offer = *static_cast<Offer*>(handle);
    const std::span group(nodes, count);
    if (!std::ranges::all_of(group, [&](graft_node node) { return offer.is_open(node); }) ||
        !offer.clusters_.merge(group)) {
      return GRAFT_UNSUPPORTED;
    }
    for (const graft_node node : group) {
      offer.is_open_[node] = false;
      offer.claims.is_claimed[node] = true;
    }
    return GRAFT_OK;
  }

  static void leave(graft_offer* handle, graft_node node, graft_str reason) {
    static_cast<Offer*>(handle)->claims.reasons[node] = view(reason);
  }

  static void price(graft_offer* handle, graft_node node, uint64_t work, uint64_t border) {
    static_cast<Offer*>(handle)->claims.costs[node] = {work, border};
  }

  std::vector<bool> is_open_;
  Clusters& clusters_;
};

struct PayloadBuilder : graft_payload_builder {
  PayloadBuilder() : graft_payload_builder{sizeof(graft_payload_builder), add} {}

  graft_payload_builder* lend_to(const graft_call* borrower, graft_tuning* desk, bool defers) {
    call = borrower;
    tuning = desk;
    may_defer = defers;
    return this;
  }

  void check_is_free(std::string_view name) const {
    if (std::ranges::count(sections, name, &Section::name) > 0)
      throw internal_error("it added the section '", name, "' twice");
  }

  static graft_code add(graft_payload_builder* handle, graft_str name, uint64_t length,
                        void** bytes) {
    PayloadBuilder& builder = *static_cast<PayloadBuilder*>(handle);
    return guard(builder.call, [&] {
      builder.check_is_free(view(name));
      if (length > static_cast<uint64_t>(kMaxTensorBytes)) throw std::bad_alloc();
      std::byte* elements = nullptr;
      builder.sections.push_back({std::string(view(name)), Constant::allocate(length, &elements)});
      *bytes = elements;
    });
  }

  std::vector<Section> sections;
  const graft_call* call = nullptr;
};

class LoadedCodegen : public Codegen {
 public:
  LoadedCodegen(const Compilation& compilation, const Extension& codegen)
      : compilation_(compilation),
        codegen_(codegen),
        table_(codegen.table<graft_codegen>()),
        instance_(table_.data) {
    if (!table_.create) return;
    compilation_.call(codegen_, [&](const graft_call* call) {
      return table_.create(table_.data, call, &instance_);
    });
  }
  ~LoadedCodegen() override {
    if (table_.create && table_.destroy) table_.destroy(instance_);
  }

  uint64_t payload_version() const override { return table_.payload_version; }
  Exports exports() const override {
    if (table_.link_library) return Exports::programs;
    return table_.export_library ? Exports::graphs : Exports::nothing;
  }

  std::string fingerprint() override {
    std::string text;
    if (!table_.fingerprint) return text;
    compilation_.call(codegen_, [&](const graft_call* call) {
      return table_.fingerprint(instance_, call, writer_to(text));
    });
    return text;
  }

  Claims offer(const Graph& graph, const Nodes& nodes, Clusters& clusters,
               bool is_expansion) override {
    const ReadOnlyLoan loan(graph);
    Offer offer(graph, nodes, clusters, is_expansion);
    lend(LentConstants(graph),
         [&](const graft_call* call) { return table_.claim(instance_, call, &offer); });
    return std::move(offer.claims);
  }

  std::vector<Section> compile(const Graph& partition, std::string_view library) override {
    const bool defers = table_.finish && compilation_.may_defer;
    PayloadBuilder builder;
    const ReadOnlyLoan loan(partition);
    std::optional<TaskDesk> desk;
    if (compilation_.chooser)
      desk.emplace(*compilation_.chooser, codegen_, fingerprint(), partition);
    lend(LentConstants(partition), [&](const graft_call* call) {
      builder.lend_to(call, desk ? desk->lend_to(call) : nullptr, defers);
      if (library.empty()) return table_.compile(instance_, call, loan.handle(), &builder);
      std::vector<graft_str> outputs(partition.outputs().size());
      std::ranges::transform(partition.output_names(), outputs.begin(), borrow);
      const graft_export request{sizeof request, loan.handle(), borrow(library), outputs.data(),
                                 outputs.size()};
      return table_.export_library(instance_, call, &request, &builder);
    });
    if (!defers) return std::move(builder.sections);
    deferred_.push_back(std::move(builder));
    deferred_constants_.add(partition);
    return {};
  }

  std::vector<std::vector<Section>> finish() override {
    std::vector<PayloadBuilder> builders = std::exchange(deferred_, {});
    const LentConstants constants = std::exchange(deferred_constants_, {});
    if (builders.empty()) return {};
    PayloadBuilder shared;
    lend(constants, [&](const graft_call* call) {
      std::vector<graft_payload_builder*> handles;
      handles.reserve(builders.size());
      for (PayloadBuilder& builder : builders)
        handles.push_back(builder.lend_to(call, nullptr, false));
      return table_.finish(instance_, call, handles.data(), handles.size(),
                           shared.lend_to(call, nullptr, false));
    });
    std::vector<std::vector<Section>> payloads;
    for (PayloadBuilder& builder : builders) {
      for (const Section& section : shared.sections) builder.check_is_free(section.name);
      builder.sections.insert(builder.sections.end(), shared.sections.begin(),
                              shared.sections.end());
      payloads.push_back(std::move(builder.sections));
    }
    return payloads;
  }

  std::vector<Section> link(std::string_view artifact) override {
    PayloadBuilder files;
    compilation_.call(codegen_, [&](const graft_call* call) {
      return table_.link_library(instance_, call, {artifact.data(), artifact.size()},
                                 files.lend_to(call, nullptr, false));
    });
    return std::move(files.sections);
  }

 private:
  template <class Body>
  void lend(const LentConstants& constants, const Body& body) const {
    guard_constants(compilation_, codegen_, constants, [&] { compilation_.call(codegen_, body); });
  }

  const Compilation& compilation_;
  const Extension& codegen_;
  graft_codegen table_;
  void* instance_;
  std::vector<PayloadBuilder> deferred_;
  LentConstants deferred_constants_;
};

}  // namespace

std::unique_ptr<Codegen> load_codegen(const Compilation& compilation, const Extension& codegen) {
  return std::make_unique<LoadedCodegen>(compilation, codegen);
}

}  // namespace graft::host
