/* A state keeps some of a model's outputs between runs, as inputs of the next: a decoder's cache,
 * or a recurrent model's memory. They stay in the memory of the device that makes them. A cache
 * whose output has the shape of its input is updated in place where the backend can.
 *
 * A model may have many states, which run at once. Each is for one thread at a time. */
#ifndef GRAFT_EMBED_STATE_H
#define GRAFT_EMBED_STATE_H

#include "graft/embed/model.h"

/* One tensor of a state, by the indices of two ports of one type. */
typedef struct graft_carry {
  uint64_t output;
  uint64_t input;
} graft_carry;

/* The state's tensors are numbered as `carries` are. Write each before the first run, which is
 * graft_model_run with the state among its options. A run that fails leaves the state as it was,
 * but for rows of a cache that were not yet in use. */
GRAFT_API graft_code graft_state_create(graft_model* model, const graft_carry* carries,
                                        uint64_t count, graft_state** state);

GRAFT_API void graft_state_release(graft_state* state);

/* Copies a tensor, which has to suit the input, into the state. */
GRAFT_API graft_code graft_state_write(graft_state* state, uint64_t index,
                                       const graft_tensor* tensor);

/* Calls `allocator` once, with `index`, and copies the tensor to the memory that it lends. With
 * NULL for that, nothing is copied, and the caller has learnt only the shape. */
GRAFT_API graft_code graft_state_read(graft_state* state, uint64_t index,
                                      graft_allocator allocator);

#endif
