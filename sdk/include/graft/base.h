/* The vocabulary of every Graft interface: codes, text, element types and tensors.
 *
 * A struct whose first member is `size` only ever grows. Whoever makes one sets `size` to its own
 * sizeof, and a reader treats members past that size as zero. Whoever fills in another's writes no
 * more than that, zeroes the members that it does not know, and lowers `size` to what it does.
 * Structs without `size` never change, so they may be passed by value and in arrays. A function
 * that takes the struct which holds it needs that very pointer, not one to a copy.
 *
 * Enums may gain values. A code that is unknown is a failure. Element types, and kinds of extents
 * and of attributes, belong to the op set, so a plugin meets only those of the revision it states.
 *
 * Unless a comment says otherwise, a pointer argument is borrowed until the function returns. */
#ifndef GRAFT_BASE_H
#define GRAFT_BASE_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Changes only if the entry point or the manifest section does. Interfaces have own revisions. */
#define GRAFT_ABI_VERSION 1
/* The revision of the op set that docs/graph.md specifies. */
#define GRAFT_OP_SET_REVISION 1

#define GRAFT_VISIBLE __attribute__((visibility("default")))
#ifdef __cplusplus
#define GRAFT_EXTERN_C extern "C"
#else
#define GRAFT_EXTERN_C
#endif

/* Whether the maker of a growable struct knew of `member`. */
#define GRAFT_HAS(type, pointer, member) \
  ((pointer)->size >= offsetof(type, member) + sizeof(((type*)0)->member))

typedef int32_t graft_code;
enum {
  GRAFT_OK = 0,
  GRAFT_INVALID_INPUT = 1,     /* A file, tensor or argument is malformed. */
  GRAFT_UNSUPPORTED = 2,       /* Valid, but beyond what this code handles. */
  GRAFT_INVALID_CANDIDATE = 3, /* A tuning configuration that cannot be built. */
  GRAFT_BUILD_ERROR = 4,
  GRAFT_BUILD_TIMEOUT = 5,
  GRAFT_DEVICE_ERROR = 6,
  GRAFT_RUN_TIMEOUT = 7,
  GRAFT_WRONG_ANSWER = 8,
  GRAFT_CRASH = 9,
  GRAFT_INTERNAL = 10,
  GRAFT_CANCELLED = 11,       /* The caller asked to stop. Never counted as a failure. */
  GRAFT_INVALID_USAGE = 12,   /* An unknown pass, key or target, or a call out of order. */
  GRAFT_OUT_OF_RESOURCES = 13 /* The machine lacks disk, memory or descriptors. Always fatal. */
};

typedef int32_t graft_log_level;
enum {
  GRAFT_LOG_DEBUG = 0,
  GRAFT_LOG_INFO = 1,
  GRAFT_LOG_NOTICE = 2, /* The lowest level that is shown by default. */
  GRAFT_LOG_WARNING = 3,
  GRAFT_LOG_ERROR = 4,
  GRAFT_LOG_OUTPUT = 5 /* Text that the user asked for, such as a dump: shown as it is. */
};

/* Text, not terminated. `data` may be NULL if `length` is 0. It is meant as UTF-8, but paths, the
 * names in a model and what goes through a writer may hold any bytes. */
typedef struct graft_str {
  const char* data;
  uint64_t length;
} graft_str;

static inline graft_str graft_str_of(const char* text) {
  const graft_str result = {text, strlen(text)};
  return result;
}

static inline int graft_str_is(graft_str text, const char* expected) {
  return text.length == strlen(expected) &&
         (text.length == 0 || memcmp(text.data, expected, text.length) == 0);
}

typedef struct graft_bytes {
  const void* data;
  uint64_t length;
} graft_bytes;

/* Receives text piece by piece, so that no allocation crosses the boundary. Cannot fail. */
typedef struct graft_writer {
  void (*write)(void* self, graft_str piece);
  void* self;
} graft_writer;

/* An element type. Its bytes are those of DLPack's DLDataType: code, bits, and one lane. */
typedef uint32_t graft_dtype;
enum {
  GRAFT_I8 = 0x10800,
  GRAFT_I16 = 0x11000,
  GRAFT_I32 = 0x12000,
  GRAFT_I64 = 0x14000,
  GRAFT_U8 = 0x10801,
  GRAFT_U16 = 0x11001,
  GRAFT_U32 = 0x12001,
  GRAFT_U64 = 0x14001,
  GRAFT_F16 = 0x11002,
  GRAFT_F32 = 0x12002,
  GRAFT_F64 = 0x14002,
  GRAFT_BF16 = 0x11004,
  GRAFT_BOOL = 0x10806 /* One byte, 0 or 1. */
};

/* Constants, payload sections and buffers that the host allocates start at a multiple of this. */
#define GRAFT_ALIGNMENT 64

enum {
  GRAFT_MEMORY_HOST = 1,   /* DLPack's kDLCPU: `data` is an address. */
  GRAFT_MEMORY_DEVICE = 12 /* DLPack's kDLExtDev: `data` is a buffer of a `device` plugin. */
};

/* A dense row-major tensor, laid out like DLPack's DLTensor. It owns nothing. */
typedef struct graft_tensor {
  void* data;
  int32_t memory;
  int32_t device_index; /* 0. The config, not the tensor, chooses among several of a kind. */
  int32_t rank;
  graft_dtype dtype;
  const int64_t* shape;
  const int64_t* strides; /* NULL, or the strides of a dense row-major tensor, in elements. */
  uint64_t byte_offset;   /* From `data` to the first element, in either kind of memory. */
} graft_tensor;

#endif
