// Tensors that a model carries from run to run. state.h states what each function does.
#pragma once

#include "graft/embed/model.hpp"
#include "graft/embed/state.h"

namespace graft::embed {

// Give `get()` to a run as the option `state`.
class State {
 public:
  State(const Model& model, std::span<const graft_carry> carries) {
    graft_state* handle = nullptr;
    detail::check(graft_state_create(model.get(), carries.data(), carries.size(), &handle));
    handle_.reset(handle);
  }

  void write(size_t index, const graft_tensor& tensor) {
    detail::check(graft_state_write(get(), index, &tensor));
  }

  Dims dims(size_t index) const {
    Dims shape;
    const auto note = [](void* self, uint64_t, const graft_tensor* tensor, uint64_t) -> void* {
      static_cast<Dims*>(self)->assign(tensor->shape, tensor->shape + tensor->rank);
      return nullptr;
    };
    detail::check(graft_state_read(get(), index, {note, &shape}));
    return shape;
  }

  // `elements` has room for a tensor of `dims(index)`.
  void read(size_t index, void* elements) const {
    const auto lend = [](void* self, uint64_t, const graft_tensor*, uint64_t) { return self; };
    detail::check(graft_state_read(get(), index, {lend, elements}));
  }

  graft_state* get() const { return handle_.get(); }

 private:
  detail::Handle<graft_state, graft_state_release> handle_;
};

}  // namespace graft::embed
