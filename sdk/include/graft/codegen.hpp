// Writing a codegen in C++: a class with these members, made from the context if it has such a
// constructor. All are public, and none is overloaded. codegen.h states what each does.
//
//   static constexpr uint64_t kPayloadVersion;
//   void claim(graft::Offer&, const graft::Context&);
//   void compile(const graft::Graph&, graft::PayloadBuilder&, const graft::Context&);
//   std::string fingerprint(const graft::Context&);  // optional
//   void export_library(const graft::Export&, graft::PayloadBuilder&,
//                       const graft::Context&);      // optional
//   void graft_finish(std::span<graft::PayloadBuilder> builders, graft::PayloadBuilder& shared,
//                     const graft::Context&);        // optional
//   void graft_link_library(std::string_view artifact, graft::PayloadBuilder&,
//                           const graft::Context&);  // optional
#pragma once

#include <algorithm>
#include <type_traits>

#include "graft/codegen.h"
#include "graft/cxx/graph.hpp"
#include "graft/cxx/plugin.hpp"

namespace graft {

class Offer {
 public:
  Offer(const graft_call* call, graft_offer* offer) : offer_(offer), graph_(call, offer->graph) {}

  const Graph& graph() const { return graph_; }
  std::vector<Node> nodes() const {
    return detail::wrap<Node>(graph_.ref(), offer_->nodes, offer_->node_count);
  }

  bool is_expansion() const { return offer_->is_expansion != 0; }

  bool claim(const std::vector<Node>& group) {
    const std::vector<graft_node> ids = detail::ids_of(group);
    return offer_->claim(offer_, ids.data(), ids.size()) == GRAFT_OK;
  }
  void decline(Node node, std::string_view reason) {
    offer_->decline(offer_, node.id(), borrow(reason));
  }
  void state_cost(Node node, uint64_t work, uint64_t border) {
    if (GRAFT_HAS(graft_offer, offer_, state_cost))
      offer_->state_cost(offer_, node.id(), work, border);
  }

 private:
  graft_offer* offer_;
  Graph graph_;
};

class PayloadBuilder {
 public:
  explicit PayloadBuilder(graft_payload_builder* builder) : builder_(builder) {}

  // Zeroed, aligned memory to fill in place.
  std::span<std::byte> allocate_section(std::string_view name, size_t length) {
    void* bytes = nullptr;
    if (const graft_code code = builder_->add_section(builder_, borrow(name), length, &bytes)) {
      throw Error(code, concat("cannot add the section '", name, "' of ", length, " bytes"));
    }
    return {static_cast<std::byte*>(bytes), length};
  }

  void add_section(std::string_view name, std::span<const std::byte> bytes) {
    std::copy(bytes.begin(), bytes.end(), allocate_section(name, bytes.size()).begin());
  }
  void add_section(std::string_view name, std::string_view text) {
    add_section(name, std::as_bytes(std::span(text)));
  }
  // Of plain structs or numbers. A pointer among them would mean nothing in another process.
  template <class T>
    requires std::is_trivially_copyable_v<T>
  void add_array(std::string_view name, const std::vector<T>& elements) {
    add_section(name, std::as_bytes(std::span(elements)));
  }

  // For graft::Tuning, of tuning.hpp. May be null.
  graft_tuning* tuning() const { return builder_->tuning; }

  // Whether sections may be left for `graft_finish`.
  bool may_defer() const {
    return GRAFT_HAS(graft_payload_builder, builder_, may_defer) && builder_->may_defer != 0;
  }

 private:
  graft_payload_builder* builder_;
};

// A model that is to become a library.
struct Export {
  Graph graph;
  std::string_view name;
  std::span<const graft_str> output_names;
};

namespace detail {

template <class Codegen>
constexpr decltype(graft_codegen::link_library) linker() {
  if constexpr (requires { &Codegen::graft_link_library; }) {
    return
        [](void* self, const graft_call* call, graft_bytes program, graft_payload_builder* handle) {
          return guard(call, [&] {
            PayloadBuilder builder(handle);
            static_cast<Codegen*>(self)->graft_link_library(
                std::string_view(static_cast<const char*>(program.data), program.length), builder,
                Context(call));
          });
        };
  }
  return nullptr;
}

template <class Codegen>
constexpr decltype(graft_codegen::export_library) exporter() {
  if constexpr (requires { &Codegen::export_library; }) {
    return [](void* self, const graft_call* call, const graft_export* request,
              graft_payload_builder* handle) {
      return guard(call, [&] {
        PayloadBuilder builder(handle);
        static_cast<Codegen*>(self)->export_library(
            Export{Graph(call, request->model),
                   view(request->name),
                   {request->output_names, request->output_count}},
            builder, Context(call));
      });
    };
  }
  return nullptr;
}

template <class Codegen>
constexpr decltype(graft_codegen::finish) finisher() {
  if constexpr (requires { &Codegen::graft_finish; }) {
    return [](void* self, const graft_call* call, graft_payload_builder* const* handles,
              uint64_t count, graft_payload_builder* shared_handle) {
      return guard(call, [&] {
        std::vector<PayloadBuilder> builders(handles, handles + count);
        PayloadBuilder shared(shared_handle);
        static_cast<Codegen*>(self)->graft_finish(std::span(builders), shared, Context(call));
      });
    };
  }
  return nullptr;
}

}  // namespace detail

template <class Codegen>
Provided codegen(std::string_view name) {
  static constexpr graft_codegen kTable{
      .size = sizeof(graft_codegen),
      .data = nullptr,
      .payload_version = Codegen::kPayloadVersion,
      .create = detail::create_instance<Codegen>,
      .destroy = detail::destroy_instance<Codegen>,
      .fingerprint =
          [](void* self, const graft_call* call, graft_writer writer) {
            return guard(call, [&] {
              if constexpr (requires { &Codegen::fingerprint; }) {
                writer.write(writer.self,
                             borrow(static_cast<Codegen*>(self)->fingerprint(Context(call))));
              }
            });
          },
      .claim =
          [](void* self, const graft_call* call, graft_offer* handle) {
            return guard(call, [&] {
              Offer offer(call, handle);
              static_cast<Codegen*>(self)->claim(offer, Context(call));
            });
          },
      .compile =
          [](void* self, const graft_call* call, const graft_graph* partition,
             graft_payload_builder* handle) {
            return guard(call, [&] {
              PayloadBuilder builder(handle);
              static_cast<Codegen*>(self)->compile(Graph(call, partition), builder, Context(call));
            });
          },
      .export_library = detail::exporter<Codegen>(),
      .finish = detail::finisher<Codegen>(),
      .link_library = detail::linker<Codegen>()};
  return {GRAFT_CODEGEN_INTERFACE, name, &kTable};
}

}  // namespace graft
