#include "errors/codes.hpp"

#include <array>
#include <new>

namespace graft::host {
namespace {

constexpr auto kCodeNames = std::to_array<std::string_view>(
    {"ok", "invalid_input", "unsupported", "invalid_candidate", "build_error", "build_timeout",
     "device_error", "run_timeout", "wrong_answer", "crash", "internal", "cancelled",
     "invalid_usage", "out_of_resources"});
static_assert(kCodeNames.size() == GRAFT_OUT_OF_RESOURCES + 1);

}  // namespace

bool is_known_code(graft_code code) { return code >= 0 && code < std::ssize(kCodeNames); }

std::string_view code_name(graft_code code) {
  return is_known_code(code) ? kCodeNames[code] : "unknown";
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {GRAFT_OUT_OF_RESOURCES, "out of memory"};
  } catch (const std::system_error& error) {
    return {Error::code_of(error), error.what()};
  } catch (const std::exception& error) {
    return internal_error(error.what());
  } catch (...) {
    return internal_error("an exception of unknown type was thrown");
  }
}

}  // namespace graft::host
