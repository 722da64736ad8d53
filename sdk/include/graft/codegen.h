/* A codegen is the compiling half of a backend: it claims nodes, and turns each partition of them
 * into a payload for the runtime of the same name. */
#ifndef GRAFT_CODEGEN_H
#define GRAFT_CODEGEN_H

#include "graft/graph.h"

#define GRAFT_CODEGEN_INTERFACE "graft.codegen/1"

/* The nodes that no earlier backend took. Use it from one thread at a time. */
typedef struct graft_offer graft_offer;
struct graft_offer {
  uint64_t size;
  const graft_graph* graph;
  const graft_node* nodes; /* Each after those that it reads from. */
  uint64_t node_count;
  /* Nonzero if the nodes are the expansions of composites that this codegen left. */
  int32_t is_expansion;

  /* Claims a group that stays together in one partition. It claims nothing and returns
   * GRAFT_UNSUPPORTED if a node is not on offer or already claimed, or if a path leaves the group
   * and comes back. The codegen then goes on with the other nodes. */
  graft_code (*claim)(graft_offer* offer, const graft_node* nodes, uint64_t count);

  /* Says why a node is left, for the report. Nodes that get neither call are left too. */
  void (*decline)(graft_offer* offer, graft_node node, graft_str reason);

  /* Says what the group of a claimed node costs, in nanoseconds or any other one unit: its `work`,
   * and what is lost at its `border` if it reads from or is read by another backend's nodes. A
   * partition is left to the next backend if all its groups have a cost, their work is less than
   * that of their borders with the next backend, and that one takes all its nodes. No partition is
   * left to `reference` for this. Older hosts lack it, so test GRAFT_HAS. */
  void (*state_cost)(graft_offer* offer, graft_node node, uint64_t work, uint64_t border);
};

/* Collects one partition's payload: named sections, which the runtime gets back as they are. */
typedef struct graft_payload_builder graft_payload_builder;
struct graft_payload_builder {
  uint64_t size;

  /* Lends zeroed, aligned memory to fill before the call returns, or before `finish` does if
   * `may_defer` is set. Use it from one thread at a time. Fails if the name is taken or memory runs
   * out. */
  graft_code (*add_section)(graft_payload_builder* builder, graft_str name, uint64_t length,
                            void** bytes);

  /* For a codegen with tunable tasks: see tuning.h. NULL if all are to keep their defaults. */
  struct graft_tuning* tuning;

  /* Nonzero if the host will call the codegen's `finish`. Then `compile` need only decide whether
   * it takes the partition and state its tasks, and may leave any sections for `finish`. It is zero
   * where the payload is needed at once: to verify, isolate, tune or compute constants, and in
   * `export_library`. Older hosts lack it, so test GRAFT_HAS. */
  int64_t may_defer;
};

/* A model that is to become a library. */
typedef struct graft_export {
  uint64_t size;
  const graft_graph* model; /* An input may be unused, and an output may have no elements. */
  graft_str name;           /* A C identifier, which starts the library's symbols. */
  const graft_str* output_names;
  uint64_t output_count;
} graft_export;

typedef struct graft_codegen {
  uint64_t size;
  void* data; /* Handed back to `create`, and is the instance if there is no `create`. */

  /* Stored with each partition, for the runtime to judge. Raise it when the payload changes. */
  uint64_t payload_version;

  /* Optional. An instance serves one compile; `destroy` follows every `create` that succeeded. */
  graft_code (*create)(void* data, const graft_call* call, void** instance);
  void (*destroy)(void* instance);

  /* Optional. Describes all that shapes the payload and is neither in the plugin's file nor in the
   * context: the processor, a driver, a vendor library. It becomes part of cache keys. */
  graft_code (*fingerprint)(void* instance, const graft_call* call, graft_writer writer);

  /* Called with the graph as it is, and again with the expansions of composites that were left. */
  graft_code (*claim)(void* instance, const graft_call* call, graft_offer* offer);

  /* `partition` is a graph of claimed nodes, whose inputs and outputs are the runtime's, in order.
   * Each output is a different node's or a different result of one. Returning GRAFT_UNSUPPORTED
   * declines the partition, which is no failure: the next backend is offered its nodes. */
  graft_code (*compile)(void* instance, const graft_call* call, const graft_graph* partition,
                        graft_payload_builder* builder);

  /* Optional. Like `compile`, but for a whole model of static shapes whose nodes it has all
   * claimed, and into a library that runs without Graft. Each section becomes a file of that name,
   * which has no '/'. */
  graft_code (*export_library)(void* instance, const graft_call* call, const graft_export* request,
                               graft_payload_builder* builder);

  /* Optional. Completes a model's payloads together. It is called once, after this codegen has
   * compiled all its partitions, those in the bodies of `if` and `loop` included.
   *
   * `builders` has an entry for each `compile` that succeeded with `may_defer`, in that order, with
   * the sections that it has so far and no `tuning`. Without any, there is no call. The constants
   * of those partitions stay valid and in place until it returns; their graphs do not.
   *
   * A section of `shared` becomes a section of each of those partitions, so none may have its name.
   * It is stored once, and they all see it at one address, also when an artifact is loaded.
   *
   * A failure, or GRAFT_UNSUPPORTED, counts as it does for `compile`, for all those partitions. */
  graft_code (*finish)(void* instance, const graft_call* call,
                       graft_payload_builder* const* builders, uint64_t count,
                       graft_payload_builder* shared);

  /* Optional, and takes the place of `export_library` for models of any kind: with open dimensions,
   * measures and control flow. The host compiles the model as usual, with the library's name in the
   * config key "export.name", and then has this join the payloads, which are all its own. `program`
   * is an artifact of format version 1, which cxx/artifact.hpp reads. The files are as above. */
  graft_code (*link_library)(void* instance, const graft_call* call, graft_bytes program,
                             graft_payload_builder* builder);
} graft_codegen;

#endif
