// Which server the context names, and how this end may talk to it.
#pragma once

#include <string>
#include <vector>

#include "graft/cxx/context.hpp"

namespace graft::nats {

template <class... Parts>
Error usage_error(const Parts&... parts) {
  return {GRAFT_INVALID_USAGE, concat(parts...)};
}

struct Login {
  std::string server;  // Its URL, without the secret.
  std::string host;
  std::vector<std::string> urls;  // To try in turn.
  bool uses_tls = false;
  std::string secret;  // USER:PASSWORD, or a token.
  std::string creds_file;
};

// Throws GRAFT_INVALID_USAGE without credentials, or if they would cross a network in the clear.
Login login_of(const Context& context);

}  // namespace graft::nats
