/* The data that describes a graph's values and nodes. graph.h has the functions. */
#ifndef GRAFT_GRAPH_TYPES_H
#define GRAFT_GRAPH_TYPES_H

#include "graft/base.h"

typedef struct graft_graph graft_graph;

/* Handles are numbers that mean something in one graph, and are never reused in it. */
typedef uint32_t graft_node;
typedef uint32_t graft_value;
#define GRAFT_NONE 0u

/* The length of an axis. Zero and above is that number. A negative extent is a handle to an
 * expression over symbols, and only reaches plugins whose manifest sets "symbolic_extents".
 * Expressions are kept in a normal form, so extents that compare equal are equal. */
typedef int64_t graft_extent;

/* Each run draws a symbol whose name starts with this at random from its range, unless it is an
 * input's or measured. */
#define GRAFT_RANDOM_SYMBOL "graft.random"

typedef int32_t graft_extent_kind;
enum {
  GRAFT_EXTENT_NUMBER = 0,
  GRAFT_EXTENT_SYMBOL = 1,
  GRAFT_EXTENT_ADD = 2,
  GRAFT_EXTENT_SUB = 3,
  GRAFT_EXTENT_MUL = 4,
  GRAFT_EXTENT_FLOOR_DIV = 5,
  GRAFT_EXTENT_MIN = 6,
  GRAFT_EXTENT_MAX = 7
};

typedef struct graft_extent_info {
  uint64_t size;
  graft_extent_kind kind;
  graft_str symbol;
  graft_extent left, right; /* The operands of an arithmetic kind. */
  int64_t min, max;         /* Inclusive bounds on the value. They stop at +-INT64_MAX. */
} graft_extent_info;

typedef int32_t graft_relation;
enum { GRAFT_RELATION_EQUAL = 0, GRAFT_RELATION_AT_MOST = 1 };

typedef struct graft_type {
  graft_dtype dtype;
  uint32_t rank;
  const graft_extent* shape;
} graft_type;

typedef uint32_t graft_attribute_kind;
enum {
  GRAFT_ATTRIBUTE_INT = 1,    /* One int64_t. Flags are 0 or 1. */
  GRAFT_ATTRIBUTE_FLOAT = 2,  /* One double. */
  GRAFT_ATTRIBUTE_STRING = 3, /* `count` bytes of UTF-8. */
  GRAFT_ATTRIBUTE_INTS = 4,
  GRAFT_ATTRIBUTE_FLOATS = 5,
  GRAFT_ATTRIBUTE_EXTENTS = 6 /* INTS with no negative element are accepted in its place. */
};

typedef struct graft_attribute {
  graft_str name;
  graft_attribute_kind kind;
  uint32_t count;
  const void* data;
} graft_attribute;

typedef struct graft_node_spec {
  uint64_t size;
  graft_str op;
  const graft_value* inputs;
  uint64_t input_count;
  const graft_attribute* attributes; /* Those left out get their defaults. */
  uint64_t attribute_count;
  graft_str source; /* The node's name in the user's model. Passes leave it empty: see replace. */
} graft_node_spec;

typedef struct graft_node_info {
  uint64_t size;
  graft_str op;
  const graft_value* inputs;
  uint64_t input_count;
  const graft_value* outputs;
  uint64_t output_count;
  const graft_attribute* attributes; /* All that the op has, defaults included. */
  uint64_t attribute_count;
  const graft_str* sources; /* Names of the model's nodes that this one stands for. */
  uint64_t source_count;
  int32_t is_composite;
  int32_t is_removed; /* If set, all other members but `op` are empty. */
} graft_node_info;

typedef struct graft_value_info {
  uint64_t size;
  graft_type type;
  graft_str name; /* Empty unless it is a graph input. */
  /* In no order; a node is listed once for each time it reads the value. */
  const graft_node* users;
  uint64_t user_count;
  graft_bytes data;    /* A constant's elements, aligned at least for their type. */
  graft_node producer; /* GRAFT_NONE for inputs and constants. */
  int32_t is_constant;
  int32_t is_input;
  int32_t is_output; /* Also set for a value that a symbol is measured from. */
} graft_value_info;

#endif
