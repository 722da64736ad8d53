/* A backend and an instrument that fail in the function that the config key failing.at names. The
 * backend takes every node and computes nothing. */
#include "graft/codegen.h"
#include "graft/context.h"
#include "graft/instrument.h"
#include "graft/runtime.h"

GRAFT_MANIFEST(
    "{\"name\": \"failing\", \"config\": [{\"key\": \"failing.at\", \"type\": \"string\"}],"
    " \"provides\": [{\"kind\": \"codegen\"}, {\"kind\": \"runtime\"}, {\"kind\": "
    "\"instrument\"}]}");

static graft_code reach(const graft_call* call, const char* function, graft_code code) {
  graft_str chosen = {0};
  graft_context_api_of(call)->get_string(call, graft_str_of("failing.at"), &chosen);
  call->host->log(call, GRAFT_LOG_DEBUG, graft_str_of(function));
  if (!graft_str_is(chosen, function)) return GRAFT_OK;
  return call->host->fail(call, code, graft_str_of("as planned"));
}

static graft_code create(void* data, const graft_call* call, void** instance) {
  return reach(call, "create", GRAFT_BUILD_ERROR);
}

static graft_code claim(void* instance, const graft_call* call, graft_offer* offer) {
  offer->claim(offer, offer->nodes, offer->node_count);
  return reach(call, "claim", GRAFT_BUILD_ERROR);
}

static graft_code compile(void* instance, const graft_call* call, const graft_graph* partition,
                          graft_payload_builder* builder) {
  return reach(call, "compile", GRAFT_BUILD_ERROR);
}

static graft_code load(void* data, const graft_call* call, const graft_payload* payload,
                       void** partition) {
  return reach(call, "load", GRAFT_DEVICE_ERROR);
}

static graft_code create_state(void* partition, const graft_call* call, void** state) {
  return reach(call, "create_state", GRAFT_DEVICE_ERROR);
}

static graft_code run(void* partition, void* state, const graft_call* call, const graft_run* run) {
  return reach(call, "run", GRAFT_DEVICE_ERROR);
}

static graft_code enter(void* data, const graft_call* call, void** instance) {
  return reach(call, "enter", GRAFT_INTERNAL);
}

static graft_code leave(void* instance, const graft_call* call) {
  return reach(call, "exit", GRAFT_INTERNAL);
}

static graft_code before_pass(void* instance, const graft_call* call,
                              const graft_pass_event* event) {
  return reach(call, "before_pass", GRAFT_INTERNAL);
}

const void* graft_plugin_entry(graft_str interface_name, graft_str name) {
  static const graft_codegen codegen = {
      .size = sizeof codegen, .create = create, .claim = claim, .compile = compile};
  static const graft_runtime runtime = {
      .size = sizeof runtime, .load = load, .create_state = create_state, .run = run};
  static const graft_instrument instrument = {
      .size = sizeof instrument, .enter = enter, .exit = leave, .before_pass = before_pass};
  if (graft_str_is(interface_name, GRAFT_CODEGEN_INTERFACE)) return &codegen;
  if (graft_str_is(interface_name, GRAFT_RUNTIME_INTERFACE)) return &runtime;
  return &instrument;
}
