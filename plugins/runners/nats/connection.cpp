#include "connection.hpp"

#include <nats/nats.h>

#include <thread>

namespace graft::nats {
namespace {

void set_tls(natsOptions* options, const Context& context, const Login& login) {
  const std::string authority = context.get_string("nats.tls_ca");
  const std::string certificate = context.get_string("nats.tls_cert");
  check(natsOptions_SetSecure(options, true), "use TLS");
  check(natsOptions_SetExpectedHostname(options, login.host.c_str()), "use TLS");
  if (!authority.empty()) {
    check(natsOptions_LoadCATrustedCertificates(options, authority.c_str()),
          concat("read ", authority));
  }
  if (!certificate.empty()) {
    check(natsOptions_LoadCertificatesChain(options, certificate.c_str(),
                                            context.get_string("nats.tls_key").c_str()),
          concat("read ", certificate, " and its key"));
  }
}

void set_credentials(natsOptions* options, const Login& login) {
  const size_t colon = login.secret.find(':');
  natsStatus status = NATS_OK;
  if (!login.creds_file.empty()) {
    status = natsOptions_SetUserCredentialsFromFiles(options, login.creds_file.c_str(), nullptr);
  } else if (colon == std::string::npos) {
    status = natsOptions_SetToken(options, login.secret.c_str());
  } else {
    status = natsOptions_SetUserInfo(options, login.secret.substr(0, colon).c_str(),
                                     login.secret.substr(colon + 1).c_str());
  }
  check(status, "use the credentials");
}

std::shared_ptr<natsOptions> options_for(const std::string& url, const Context& context,
                                         const Login& login) {
  natsOptions* options = nullptr;
  check(natsOptions_Create(&options), "start the NATS client");
  std::shared_ptr<natsOptions> owner(options, natsOptions_Destroy);
  check(natsOptions_SetURL(options, url.c_str()), "use the server's address");
  natsOptions_SetName(options, "graft");
  natsOptions_SetSendAsap(options, true);
  natsOptions_SetMaxReconnect(options, -1);
  natsOptions_SetFailRequestsOnDisconnect(options, true);  // Their answers would never come.
  // The other members of a cluster are at addresses that nothing has checked.
  natsOptions_SetIgnoreDiscoveredServers(options, true);
  // Failures show in the calls that they affect, and the default handler would print them too.
  natsOptions_SetErrorHandler(
      options, [](natsConnection*, natsSubscription*, natsStatus, void*) {}, nullptr);
  if (login.uses_tls) set_tls(options, context, login);
  return owner;
}

}  // namespace

void check(int status, std::string_view attempt) {
  if (status == NATS_OK) return;
  natsStatus last = NATS_OK;
  const char* detail = nats_GetLastError(&last);
  throw Error(
      GRAFT_DEVICE_ERROR,
      concat(
          "cannot ", attempt, ": ",
          detail && last == status ? detail : natsStatus_GetText(static_cast<natsStatus>(status))));
}

Connection::Connection(const Context& context) {
  const Login login = login_of(context);
  server_ = login.server;
  for (const std::string& url : login.urls) {
    anonymous_ = options_for(url, context, login);
    try {
      refuse_open_server();
    } catch (const Error&) {
      if (is_open_to_all_ || &url == &login.urls.back()) throw;
      continue;
    }
    const std::shared_ptr<natsOptions> options = options_for(url, context, login);
    set_credentials(options.get(), login);
    natsConnection* connection = nullptr;
    check(natsConnection_Connect(&connection, options.get()), concat("connect to ", server_));
    handle_.reset(connection, natsConnection_Destroy);
    return;
  }
}

// A server without users takes any credentials, so only trying without tells that it is open. Any
// failure but its refusal tells nothing.
void Connection::refuse_open_server() const {
  if (!is_open_to_all_) {
    natsConnection* trial = nullptr;
    const natsStatus status = natsConnection_Connect(&trial, anonymous_.get());
    if (status == NATS_CONNECTION_AUTH_FAILED) return;
    check(status, concat("connect to ", server_));
    natsConnection_Destroy(trial);
    is_open_to_all_ = true;
    if (handle_) natsConnection_Close(get());
  }
  throw usage_error(server_, " lets clients in without credentials, so anyone who can reach it ",
                    "could run code on the workers; give the server a user and a password");
}

bool Connection::is_up() const {
  return natsConnection_Status(get()) == NATS_CONN_STATUS_CONNECTED;
}

uint64_t Connection::reconnections() const {
  natsStatistics* counts = nullptr;
  check(natsStatistics_Create(&counts), "watch the connection");
  uint64_t count = 0;
  natsConnection_GetStats(get(), counts);
  natsStatistics_GetCounts(counts, nullptr, nullptr, nullptr, nullptr, &count);
  natsStatistics_Destroy(counts);
  return count;
}

void Connection::vouch() const {
  const uint64_t count = reconnections();
  if (count == vouched_reconnections_ && !is_open_to_all_) return;
  refuse_open_server();
  vouched_reconnections_ = count;
}

void Connection::await(std::chrono::milliseconds patience) const {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (natsConnection_IsReconnecting(get()) && std::chrono::steady_clock::now() < deadline)
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  vouch();
  if (!is_up()) throw Error(GRAFT_DEVICE_ERROR, concat("the connection to ", server_, " is lost"));
}

}  // namespace graft::nats
