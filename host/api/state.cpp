// Implements embed/state.h, and the ties of embed/model.h.
#include "api/handles.hpp"

using namespace graft::host;

graft_code graft_state_create(graft_model* model, const graft_carry* carries, uint64_t count,
                              graft_state** state) {
  return with_executor(model, [&](Executor& executor) {
    graft_state*& result = required(state);
    result = new graft_state({model->self, &executor},
                             {count > 0 ? &required(carries) : nullptr, count});
  });
}

void graft_state_release(graft_state* state) { delete state; }

graft_code graft_state_write(graft_state* state, uint64_t index, const graft_tensor* tensor) {
  return api_call([&] { required(state).write(index, required(tensor)); });
}

graft_code graft_state_read(graft_state* state, uint64_t index, graft_allocator allocator) {
  return api_call([&] { required(state).read(index, allocator); });
}

graft_code graft_model_may_tie(graft_model* model, uint64_t input, uint64_t output, int32_t* may) {
  return with_executor(model, [&](const Executor& executor) {
    const Carried ports = executor.find_home({input, output});
    required(may) = ports.may_tie && ports.home == kHostMemory;
  });
}
