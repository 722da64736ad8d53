#include "compiler.hpp"

#include <array>
#include <filesystem>
#include <fstream>
#include <iostream>

#include "graft/cxx/text.hpp"
#include "model_writer.hpp"

namespace graft::ort {
namespace {

std::string read_text(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw invalid_input("cannot open ", path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

Compiler::Compiler(const std::map<std::string, std::string>& options, const OrtLogger* logger)
    : logger_(logger) {
  session_.set_log(GRAFT_LOG_INFO,
                   [this](graft_log_level level, std::string_view text) { log(level, text); });
  // ONNX Runtime's own kernels are faster than `reference`.
  context_.set_bool("fallback", false);
  // Plugins bring passes and keys, and other options win over the file's.
  std::vector<std::pair<std::string, std::string>> ordered(options.begin(), options.end());
  std::ranges::sort(ordered, {}, [](const auto& option) {
    return std::tuple(option.first != "plugins", option.first != "context", option.first);
  });
  for (const auto& option : ordered) {
    concerning(concat("the provider option '", option.first, "'"),
               [&] { apply(option.first, option.second); });
  }
  // ONNX Runtime only logs a later failure, so an unknown target or a bad database has to show now.
  const embed::Scope scope(context_);
  session_
      .open_memory(std::string_view("graft 1\ninput %x: f32[1]\noutput y = %x\n"), "the options")
      .compile({.database = database_});
}

void Compiler::apply(const std::string& key, const std::string& value) {
  const auto each = [&](char separator, const auto& use) {
    for (const std::string& word : split(value, separator)) {
      if (!word.empty()) use(word);
    }
  };
  if (key == "plugins") {
    each(':', [&](const std::string& path) {
      std::filesystem::is_directory(path) ? session_.add_plugin_dir(path)
                                          : session_.add_plugin(path);
    });
  } else if (key == "context") {
    context_.load_json(read_text(value));
  } else if (key == "database") {
    database_ = value;
  } else if (key == "opt_level") {
    if (value.size() != 1) throw usage_error("it is a number from 0 to 3, not '", value, "'");
    context_.set_opt_level(value[0] - '0');
  } else if (key == "required_passes") {
    each(',', [&](const std::string& name) { context_.require_pass(name); });
  } else if (key == "disabled_passes") {
    each(',', [&](const std::string& name) { context_.disable_pass(name); });
  } else if (key == "instruments") {
    each(',', [&](const std::string& name) { context_.add_instrument(name); });
  } else {
    context_.set_from_text(key, value);
  }
}

void Compiler::log(graft_log_level level, std::string_view text) const {
  constexpr std::array kLevels{ORT_LOGGING_LEVEL_VERBOSE, ORT_LOGGING_LEVEL_VERBOSE,
                               ORT_LOGGING_LEVEL_INFO, ORT_LOGGING_LEVEL_WARNING,
                               ORT_LOGGING_LEVEL_ERROR};
  if (level >= std::ssize(kLevels)) {
    std::cerr << text << (text.ends_with('\n') ? "" : "\n");
  } else {
    logger_.LogMessage(kLevels[level], "graft", 0, "", std::string(text).c_str());
  }
}

template <class Use>
auto Compiler::with_source(const Part& part, const Use& use) {
  const WrittenModel model = write_model(part);
  const std::string path = part.graph.GetModelPath();
  // The weights of a model that came from a file are on the disk already.
  embed::PassContext defaults(session_);
  defaults.set_bool("cache.from_memory", !path.empty());
  const embed::Scope outer(defaults);
  const embed::Scope inner(context_);
  const embed::Source source = session_.open_memory(model.content, path.empty() ? "model" : path);
  for (size_t i = 0; i < model.weights.size(); ++i) source.lend_file(concat(i), model.weights[i]);
  return use(source,
             embed::CompileOptions{
                 .database = database_, .opens_all_dimensions = true, .consumes_source = true});
}

void Compiler::import(const Part& part) {
  with_source(part, [](const embed::Source& source, const embed::CompileOptions& options) {
    source.optimize(options, std::vector<std::string>(), 0);
  });
}

embed::Model Compiler::compile(const Part& part) {
  embed::Model model = with_source(part, std::mem_fn(&embed::Source::compile));
  for (const embed::Port& port : model.outputs()) {
    if (port.meaning.find("\"rank_may_vary\"") != std::string::npos)
      throw unsupported("the rank of '", port.name, "' depends on the sizes of a run");
  }
  return model;
}

}  // namespace graft::ort
