#include "host/fixture.hpp"

#include <cstdlib>
#include <nlohmann/json.hpp>

#include "graft/pass.h"

namespace graft::test {
namespace {

std::string_view name_of(void* data) { return static_cast<const char*>(data); }

template <class... Parts>
graft_code note(const Parts&... parts) {
  HostTest::trace.push_back(concat(parts...));
  return GRAFT_OK;
}

graft_code run_pass(void* data, const graft_call* call, graft_graph* handle) {
  note(name_of(data));
  return guard(call, [&] {
    Graph graph(call, handle);
    if (HostTest::in_pass) HostTest::in_pass(name_of(data), graph, Context(call));
  });
}

graft_instrument instrument_for(void* name) {
  return {.size = sizeof(graft_instrument),
          .data = name,
          .enter =
              [](void* data, const graft_call*, void** instance) {
                *instance = data;
                return note("enter ", name_of(data));
              },
          .exit = [](void* self, const graft_call*) { return note("exit ", name_of(self)); },
          .should_run = [](void*, const graft_call*, const graft_pass_event* event,
                           int32_t* allowed) -> graft_code {
            if (view(event->pass) == HostTest::vetoed) *allowed = 0;
            return GRAFT_OK;
          },
          .before_pass =
              [](void* self, const graft_call* call, const graft_pass_event* event) {
                Graph graph(call, event->graph);
                if (HostTest::in_hook) HostTest::in_hook(graph);
                return note(name_of(self), " before ", view(event->pass));
              },
          .after_pass =
              [](void* self, const graft_call*, const graft_pass_event* event) {
                return note(name_of(self), " after ", view(event->pass),
                            event->outcome ? " failed" : "");
              }};
}

const void* scripted_entry(graft_str interface_name, graft_str name) {
  static std::map<std::string, std::pair<graft_pass, graft_instrument>> tables;
  auto& [key, both] = *tables.try_emplace(std::string(view(name))).first;
  void* data = const_cast<char*>(key.c_str());
  both = {{sizeof(graft_pass), data, run_pass}, instrument_for(data)};
  if (view(interface_name) == GRAFT_PASS_INTERFACE) return &both.first;
  return &both.second;
}

}  // namespace

Lines rows(const std::string& json, const std::string& list, const Lines& fields) {
  const auto document = nlohmann::json::parse(json);
  Lines lines;
  for (const auto& entry : list.empty() ? document : document.at(list)) {
    std::string& line = lines.emplace_back();
    for (const std::string& field : fields) {
      if (!entry.contains(field)) continue;
      const auto& value = entry[field];
      line += concat(line.empty() ? "" : " ",
                     value.is_string() ? value.get<std::string>() : value.dump());
    }
  }
  return lines;
}

std::string failure_of(const std::function<void()>& body) {
  const Error error = error_of(body);
  return concat(embed::code_name(error.code()), ": ", error.what());
}

Variable::Variable(std::string name, const std::string& value) : name_(std::move(name)) {
  if (const char* before = std::getenv(name_.c_str())) before_ = before;
  setenv(name_.c_str(), value.c_str(), 1);
}

Variable::~Variable() {
  if (before_) {
    setenv(name_.c_str(), before_->c_str(), 1);
  } else {
    unsetenv(name_.c_str());
  }
}

HostTest::HostTest() {
  trace.clear();
  vetoed.clear();
  in_pass = nullptr;
  in_hook = nullptr;
  session.set_log(GRAFT_LOG_DEBUG, [this](graft_log_level level, std::string_view text) {
    const bool is_verifying = level == GRAFT_LOG_NOTICE && text.find("verif") != std::string::npos;
    (level == GRAFT_LOG_INFO || is_verifying ? stages
     : level >= GRAFT_LOG_NOTICE             ? warnings
                                             : details)
        .emplace_back(text);
  });
  session.add_plugin(BUNDLED_PLUGINS "/reference.so");
}

void HostTest::script(std::string_view provides, std::string_view more_fields) {
  session.register_plugin(concat(R"({"name": "scripted", "provides": [)", provides, ']',
                                 more_fields.empty() ? "" : ", ", more_fields, '}'),
                          scripted_entry);
}

embed::Model HostTest::compile(std::string_view content, const Config& config,
                               embed::CompileOptions options) {
  return compile(session.open_memory(content), config, std::move(options));
}

embed::Model HostTest::compile(const embed::Source& source, const Config& config,
                               embed::CompileOptions options) {
  embed::PassContext context(session);
  context.set_string("target", "reference").set_bool("cache", false);
  for (const auto& [key, value] : config) context.set_from_text(key, value);
  const embed::Scope scope(context);
  if (!config.contains("cache")) options.report = &report;
  return source.compile(options);
}

void HostTest::expect_negation(const Config& config) {
  EXPECT_THAT(run_model(compile(kNegation, config), {f32({2}, {1, -2})}),
              ElementsAre(f32({2}, {-1, 2})));
}

void HostTest::drop_in(const fs::path& plugin) {
  folder.write(concat("plugins/", plugin.filename().string()), read_file(plugin));
  session.add_plugin_dir((folder / "plugins").string());
}

}  // namespace graft::test
