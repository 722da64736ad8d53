#include "check/examination.hpp"

#include <dlfcn.h>

#include <fstream>
#include <map>
#include <set>

#include "graft/cxx/context.hpp"
#include "graft/instrument.h"
#include "samples/generator.hpp"
#include "samples/random.hpp"
#include "samples/run.hpp"

namespace graft::check {
namespace {

constexpr int64_t kDefaultGraphs = 200;
constexpr int64_t kDefaultSeconds = 20;
// A whole model takes long on `reference`.
constexpr double kModelFactor = 30;

std::vector<Case> open_cases() {
  samples::Random random(1);
  const auto weights = [&](std::string_view name, const Dims& dims) {
    const samples::Tensor tensor = random.tensor(DType::f32, dims);
    return concat("const %", name, ": ", tensor.type_text(), " = ", tensor.elements_text(), '\n');
  };
  const std::string text =
      concat(R"(graft 1
symbol n: 0..64
symbol size: 2..64
input %image: f32[n, 3, size, size]
input %tokens: f32[n, size, 8]
)",
             weights("filters", {5, 3, 3, 3}), weights("matrix", {8, 8}), weights("row", {8}),
             R"(%features = conv(%image, %filters) {pads_before = [1, 1], pads_after = [1, 1]}
%active = relu(%features)
%again = relu(%active)
%pooled = pool(%again) {kind = "max", window = [2, 2], strides = [2, 2]}
%mean = reduce(%pooled) {kind = "mean", axes = [2, 3]}
%dense = matmul(%tokens, %matrix, %row)
%sum = add(%dense, %tokens)
%normal = layer_norm(%sum, %row, %row) {axis = 2, epsilon = 1e-5}
%mixed = attention(%normal, %tokens, %tokens) {scale = 0.25}
%turned = transpose(%mixed) {perm = [0, 2, 1]}
output mean = %mean
output turned = %turned
)");
  std::vector<Case> cases;
  for (const auto& [n, size] : {std::pair(1, 2), std::pair(3, 17)}) {
    cases.push_back(
        {concat("a graph with open dimensions, at n=", n, " and size=", size),
         text,
         {random.tensor(DType::f32, {n, 3, size, size}), random.tensor(DType::f32, {n, size, 8})},
         true});
  }
  return cases;
}

}  // namespace

std::string advice_on(std::string_view code) {
  if (code == "wrong_answer") {
    return "Compare what it computes with the ops in docs/graph.md. If it is lossy on purpose, "
           "declare a \"tolerance\" in the manifest.";
  }
  if (code == "unsupported" || code == "build_error") {
    return "Test a node's op, types, shapes and attributes before taking it, and leave alone what "
           "the plugin cannot handle.";
  }
  if (code == "crash") return "A payload must hold all that its runtime needs, and no pointer.";
  return "Mend the cause that the message names. The SDK's headers state each function's rules.";
}

Examination::Examination(const Request& request, const Json& manifest, const Json& provision,
                         std::filesystem::path folder, const Reporter& reporter)
    : request_(request),
      manifest_(manifest),
      provision_(provision),
      name_(provision.value("name", "")),
      folder_(std::move(folder)),
      reporter_(reporter) {}

void Examination::conduct(void (*steps)(Examination&)) {
  const auto fail = [&](std::string_view message, std::string_view fix) {
    if (message.starts_with(source_name_ + ": ")) message.remove_prefix(source_name_.size() + 2);
    report(Status::failed, concat(step_.message, ": ", message), concat(fix, " ", step_.fix));
  };
  try {
    steps(*this);
    begin("life cycle", "while its session was released");
    session_.reset();
    std::filesystem::remove(folder_ / (name_ + ".txt"));
  } catch (const Fault& fault) {
    fail(fault.message, fault.fix);
  } catch (const Error& error) {
    fail(error.what(), stage_.fix.empty() ? advice_on(embed::code_name(error.code())) : "");
  } catch (const std::exception& error) {
    fail(error.what(), advice_on(""));
  }
}

double Examination::seconds() const {
  return static_cast<double>(request_.seconds.value_or(kDefaultSeconds));
}

void Examination::begin(std::string check, std::string doing, std::string fix) {
  step_ = stage_ = {std::move(check), Status::failed, std::move(doing), std::move(fix)};
  reporter_.begin(step_, seconds());
}

void Examination::begin(const Case& tried) {
  step_ = stage_;
  step_.message += concat(step_.message.empty() ? "on " : ", on ", tried.name);
  const std::filesystem::path file = folder_ / (name_ + ".txt");
  if (tried.text.empty()) {
    std::filesystem::remove(file);
  } else {
    std::ofstream(file) << tried.text;
    step_.fix +=
        concat(" The graph is in ", file.string(), "; '--graphs 0 --model FILE' tries just that.");
  }
  if (const std::string kind = provision_.value("kind", "");
      kind == "pass" || kind == "codegen" || kind == "runtime") {
    step_.fix +=
        concat(" In one process, for a debugger: graft ", kind == "pass" ? "opt" : "bench",
               " FILE --verify --plugin PATH ", kind == "pass" ? "--passes " : "--target ", name_);
  }
  source_name_ = tried.text.empty() ? tried.name : "graph";
  reporter_.begin(step_, seconds() * (tried.text.empty() ? kModelFactor : 1));
}

void Examination::report(Status status, std::string message, std::string fix) const {
  reporter_.report({stage_.check, status, std::move(message), std::move(fix)});
}

graft_plugin_entry_fn Examination::entry() const {
  void* library = dlopen(manifest_["path"].get<std::string>().c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library) throw invalid_input(dlerror());
  return reinterpret_cast<graft_plugin_entry_fn>(dlsym(library, GRAFT_PLUGIN_ENTRY_SYMBOL));
}

const void* Examination::find_table() const {
  return entry()(borrow(concat("graft.", provision_.value("kind", ""), "/1")), borrow(name_));
}

// Only the bundled plugins and those that the request adds, so that no other is taken for this one.
void Examination::open_session(graft_plugin_entry_fn resizing) {
  session_.reset();
  session_.emplace(GRAFT_SEARCH_BUNDLED);
  session_->set_log(request_.log_level, request_.log);
  if (resizing) {
    session_->register_plugin(manifest_["text"].get<std::string>(), resizing);
  } else {
    session_->add_plugin(manifest_["path"].get<std::string>());
  }
  request_.add_other_plugins(*session_);
}

embed::Session& Examination::session() {
  if (!session_) open_session(nullptr);
  return *session_;
}

embed::PassContext Examination::context() {
  embed::PassContext context = request_.make_context(session());
  context.set_bool("verify", true).set_bool("cache", false);
  return context;
}

void Examination::with_call(const std::function<void(const graft_call*)>& body) {
  static std::function<void(const graft_call*)> pending;
  static constexpr graft_instrument kHook{
      .size = sizeof(graft_instrument),
      .enter = [](void*, const graft_call* call, void**) -> graft_code {
        pending(call);
        return GRAFT_OK;
      }};
  std::exception_ptr failure;
  pending = [&](const graft_call* call) {
    try {
      body(call);
    } catch (...) {
      failure = std::current_exception();
    }
  };
  session().register_plugin(R"({"name": "graft-checker", "provides": [{"kind": "instrument"}]})",
                            [](graft_str, graft_str) -> const void* { return &kHook; });
  embed::PassContext hooked = context();
  const embed::Scope scope(hooked.add_instrument("graft-checker"));
  if (failure) std::rethrow_exception(failure);
}

void Examination::for_each_graph(const std::function<void(const Case&)>& use) {
  const auto try_on = [&](const Case& tried) {
    begin(tried);
    use(tried);
  };
  const int64_t count = request_.graphs.value_or(kDefaultGraphs);
  // After those, up to half as many again that have an op which has been rare so far.
  constexpr int kEnough = 5;
  std::map<std::string, int> graphs_with;
  for (int64_t seed = 1, left = count + (count / 2); seed <= 5 * count && left > 0; ++seed) {
    const samples::Sample sample = samples::generate(seed);
    std::set<std::string> ops;
    for (const samples::Definition& value : sample.values) ops.insert(value.op);
    if (seed > count &&
        std::ranges::all_of(ops, [&](const auto& op) { return graphs_with[op] >= kEnough; }))
      continue;
    for (const std::string& op : ops) ++graphs_with[op];
    try_on({concat("generated graph ", seed), sample.text(), sample.inputs()});
    --left;
  }
  if (count > 0 && manifest_["symbolic_extents"]) std::ranges::for_each(open_cases(), try_on);
}

std::optional<Case> Examination::own_model() const {
  if (request_.model.empty()) return std::nullopt;
  return Case{request_.model};
}

Json Examination::compile(
    const Case& tried,
    const std::function<void(const embed::Source&, const embed::CompileOptions&)>& use) {
  const embed::Source source =
      tried.text.empty() ? session().open(tried.name) : session().open_memory(tried.text, "graph");
  std::string text;
  const auto use_with = [&](embed::CompileOptions options) {
    for (const graft_tensor& input : samples::views_of(tried.inputs))
      options.examples.push_back({"", input});
    options.opens_all_dimensions |= tried.is_open;
    options.report = &text;
    use(source, options);
  };
  if (tried.text.empty()) {
    request_.with_model_options(source, use_with);
  } else {
    use_with({});
  }

  Json report = Json::parse(text);
  for (const Json& error : report["errors"]) {
    const std::string message = error["message"];
    if (error["source"] == manifest_["name"] ||
        message.find(concat('\'', name_, '\'')) != std::string::npos)
      throw Fault(message, advice_on(error["code"].get<std::string>()));
  }
  return report;
}

void Examination::check_sizes(const std::function<void(Host)>& use) {
  for (const Host host : {Host::oldest, Host::newer}) {
    begin("struct sizes",
          host == Host::oldest ? "with the structs of the oldest host"
                               : "with the larger structs of a newer host",
          "Take any `size` from revision 1's upwards, and read a later member only if GRAFT_HAS "
          "says that it is there.");
    open_session(resizing_entry(entry(), borrow(name_), host));
    use(host);
  }
  report(Status::ok, "it works with those of the oldest host, and with larger ones");
  session_.reset();
}

}  // namespace graft::check
