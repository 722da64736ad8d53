// The boundary that no exception crosses.
#pragma once

#include "graft/cxx/error.hpp"
#include "part.hpp"

namespace graft::ort {

template <class Body>
OrtStatus* status_of(const Body& body) noexcept {
  try {
    body();
    return nullptr;
  } catch (const Error& error) {
    const bool is_callers =
        error.code() == GRAFT_INVALID_INPUT || error.code() == GRAFT_INVALID_USAGE;
    return Ort::GetApi().CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_EP_FAIL,
                                      error.what());
  } catch (const std::exception& error) {
    return Ort::GetApi().CreateStatus(ORT_EP_FAIL, error.what());
  }
}

}  // namespace graft::ort
