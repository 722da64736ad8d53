#include "support/run.hpp"

#include "support/samples.hpp"

namespace graft::test {
embed::Session& shared_session() {
  static embed::Session session(GRAFT_SEARCH_BUNDLED);
  return session;
}

embed::PassContext make_context(const embed::Session& session, const Settings& settings) {
  embed::PassContext context(session);
  context.set_opt_level(settings.opt_level).set_string("target", settings.target);
  context.set_int("threads", 1).set_bool("cache", false).set_bool("fallback", false);
  context.set_int("error.limit", 1).set_string("error.on_limit", "abort");
  for (const auto& [key, value] : settings.config) context.set_from_text(key, value);
  for (const std::string& pass : settings.disabled_passes) context.disable_pass(pass);
  for (const std::string& instrument : settings.instruments) context.add_instrument(instrument);
  return context;
}

embed::Model compile_graph(std::string_view content, const Settings& settings) {
  embed::PassContext context = make_context(shared_session(), settings);
  const embed::Scope scope(context);
  return shared_session().open_memory(content).compile({.opens_all_dimensions = true});
}

Tensors run_graph(std::string_view content, const Tensors& inputs, const Settings& settings) {
  return run_model(compile_graph(content, settings), inputs);
}

Tensors random_inputs(const embed::Model& model, uint64_t seed) {
  Random random(seed);
  Tensors inputs;
  for (const embed::Port& port : model.inputs())
    inputs.push_back(random.tensor(port.dtype, port.dims));
  return inputs;
}

Error error_of(const std::function<void()>& body) {
  try {
    body();
    return {GRAFT_OK, "nothing was thrown"};
  } catch (const Error& error) {
    return error;
  }
}

}  // namespace graft::test
