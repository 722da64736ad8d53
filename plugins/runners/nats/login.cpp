#include "login.hpp"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <memory>

namespace graft::nats {
namespace {

// [SCHEME://][SECRET@]HOST[:PORT][/]
struct Url {
  std::string scheme = "nats";
  std::string secret;
  std::string host;
  std::string port = "4222";
};

// Strict, so that the client library cannot take it for another host than the one that is checked.
// No message quotes it, since a URL that is amiss may have its password anywhere.
Url parse_url(std::string_view text) {
  const auto consists_of = [](std::string_view word, std::string_view others) {
    return !word.empty() && std::ranges::all_of(word, [&](unsigned char letter) {
      return std::isalnum(letter) || others.find(letter) != std::string_view::npos;
    });
  };
  Url url;
  if (const size_t end = text.find("://");
      end != std::string_view::npos && consists_of(text.substr(0, end), "")) {
    url.scheme = text.substr(0, end);
    for (char& letter : url.scheme) letter = static_cast<char>(std::tolower(letter));
    text.remove_prefix(end + 3);
  }
  const bool is_list = text.find(',') < text.find("://") && text.find("://") < text.size();
  if (const size_t at = text.rfind('@'); at != std::string_view::npos) {
    url.secret = text.substr(0, at);
    text.remove_prefix(at + 1);
  }
  if (text.ends_with('/')) text.remove_suffix(1);
  if (const size_t colon = text.rfind(':'); colon < text.size() && !text.ends_with(']')) {
    url.port = text.substr(colon + 1);
    text = text.substr(0, colon);
  }
  const bool is_bracketed = text.starts_with('[') && text.ends_with(']');
  url.host = is_bracketed ? text.substr(1, text.size() - 2) : text;
  if (is_list || (url.scheme != "nats" && url.scheme != "tls") ||
      !consists_of(url.host, is_bracketed ? ".-_:%" : ".-_") || url.port.empty() ||
      url.port.find_first_not_of("0123456789") != std::string::npos)
    throw usage_error("the server has to be one URL, as tls://HOST:PORT or nats://HOST:PORT");
  return url;
}

std::string url_at(const Url& url, const std::string& host) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return concat(url.scheme, "://", is_ipv6 ? concat('[', host, ']') : host, ':', url.port);
}

// Empty unless all that the host resolves to is this machine's loopback. They have the addresses
// as numbers, so that a later answer for the name cannot lead elsewhere.
std::vector<std::string> loopback_urls(const Url& url) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (getaddrinfo(url.host.c_str(), nullptr, &wanted, &found) != 0) return {};
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  std::vector<std::string> urls;
  for (; found; found = found->ai_next) {
    std::array<char, NI_MAXHOST> digits{};
    getnameinfo(found->ai_addr, found->ai_addrlen, digits.data(), digits.size(), nullptr, 0,
                NI_NUMERICHOST);
    const std::string address = digits.data();
    // The unspecified addresses lead to the loopback too.
    if (!address.starts_with("127.") && !address.starts_with("::ffff:127.") && address != "::1" &&
        address != "0.0.0.0" && address != "::")
      return {};
    urls.push_back(url_at(url, address));
  }
  return urls;
}

void read_credentials(const std::string& path, Login& login) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  std::ifstream file(path);
  if (!std::getline(file, login.secret)) throw invalid_input(path, ": cannot read the credentials");
  if (login.secret.starts_with(kByteOrderMark)) login.secret.erase(0, kByteOrderMark.size());
  if (login.secret.ends_with('\r')) login.secret.pop_back();
  if (login.secret.find("BEGIN NATS USER JWT") != std::string::npos) login.creds_file = path;
}

}  // namespace

Login login_of(const Context& context) {
  const std::string text = context.get_string("nats.server");
  if (text.empty()) throw usage_error("name the NATS server with --server or nats.server");
  const Url url = parse_url(text);
  Login login{.server = url_at(url, url.host), .host = url.host, .secret = url.secret};
  if (const std::string path = context.get_string("nats.credentials"); !path.empty())
    read_credentials(path, login);
  if (login.secret.empty()) {
    throw usage_error(
        "workers run the code that they are sent, so both ends need credentials; "
        "give them with --credentials or nats.credentials");
  }
  login.uses_tls = url.scheme == "tls" || !context.get_string("nats.tls_ca").empty() ||
                   !context.get_string("nats.tls_cert").empty();
  const bool may_leave = login.uses_tls || context.get_bool("nats.allow_plaintext");
  login.urls = may_leave ? std::vector{login.server} : loopback_urls(url);
  if (login.urls.empty()) {
    throw usage_error(login.server,
                      " is not on the loopback, so it needs TLS, or the password and the code ",
                      "would travel in the clear; use tls://, or on a network that you trust ",
                      "--config nats.allow_plaintext=true");
  }
  return login;
}

}  // namespace graft::nats
