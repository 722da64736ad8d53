// Compiling and running graph text through the embedding API.
//
//   const Tensors y = run_graph(text, {f32({2}, {1, 2})}, {.target = "cpu", .opt_level = 3});
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graft/embed.hpp"
#include "support/samples.hpp"

namespace graft::test {

// Unless `config` says otherwise there is one thread, no cache and no fallback, and a plugin's
// failure is an error and not something to recover from.
struct Settings {
  std::string target = "reference";
  int opt_level = 0;
  std::map<std::string, std::string> config;
  std::vector<std::string> disabled_passes;
  std::vector<std::string> instruments;
};

// It sees the plugins of this build, and is shared by the whole process.
embed::Session& shared_session();

embed::PassContext make_context(const embed::Session& session, const Settings& settings);

// `content` is graph text, or anything else that the host reads. Its symbols stay open.
embed::Model compile_graph(std::string_view content, const Settings& settings = {});

Tensors run_graph(std::string_view content, const Tensors& inputs, const Settings& settings = {});

// Floats lie in [-1, 1], and other types take any of their values.
Tensors random_inputs(const embed::Model& model, uint64_t seed = 1);

// What `body` throws. Its code is GRAFT_OK if that is nothing.
Error error_of(const std::function<void()>& body);

}  // namespace graft::test
