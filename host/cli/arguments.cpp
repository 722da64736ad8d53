// The only file that includes CLI11, which is slow to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <charconv>
#include <cmath>

#include "commands.hpp"
#include "console.hpp"
#include "files/disk.hpp"
#include "options.hpp"

namespace graft::cli {
namespace {

using Text = const std::string&;
using Handler = std::function<void(Text)>;

std::vector<std::string> split(std::string_view text, std::string_view separators) {
  std::vector<std::string> parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of(separators), text.size());
    if (end == 0 || end + 1 == text.size()) throw usage_error("an item of the list is empty");
    parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

template <class Number>
std::optional<Number> parse_number(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return number;
}

int64_t parse_integer(Text text, int64_t min, int64_t max = INT32_MAX) {
  const auto number = parse_number<int64_t>(text);
  if (number && *number >= min && *number <= max) return *number;
  throw usage_error("'", text, "' is not a whole number from ", min, " to ", max);
}

// Numbers such as 123.675 would be accepted silently and give nonsense, hence the upper bound.
std::vector<double> parse_pixel_statistics(Text text, bool may_be_zero) {
  std::vector<double> numbers;
  for (Text part : split(text, ",")) {
    const auto number = parse_number<double>(part);
    if (!number || std::isnan(*number) || *number < 0 || (*number == 0 && !may_be_zero)) {
      throw usage_error("'", part, "' is not a positive number");
    }
    if (*number > 1) throw usage_error("pixels go from 0 to 1 here, so divide ", part, " by 255");
    numbers.push_back(*number);
  }
  return numbers;
}

embed::NamedShape parse_shape(Text text) {
  const size_t equals = text.rfind('=');
  embed::NamedShape shape;
  if (equals != std::string::npos) shape.name = text.substr(0, equals);
  for (Text extent : split(text.substr(equals + 1), "x,")) {
    shape.dims.push_back(parse_integer(extent, 0));
  }
  return shape;
}

embed::Dimension parse_dimension(Text text) {
  const size_t equals = text.rfind('=');
  if (equals == std::string::npos) return {text};
  const size_t dots = text.find("..", equals);
  if (dots == std::string::npos) throw usage_error("'", text, "' is not NAME=MIN..MAX");
  const int64_t min = parse_integer(text.substr(equals + 1, dots - equals - 1), 0);
  return {text.substr(0, equals), min, parse_integer(text.substr(dots + 2), min)};
}

// Whether `text` is the second of two choices.
bool is_second(Text text, std::string_view first, std::string_view second) {
  if (text == first || text == second) return text == second;
  throw usage_error("'", text, "' is neither ", first, " nor ", second);
}

// Declares the flags under one heading of a command's help.
class Flags {
 public:
  Flags(CLI::App& command, std::string heading) : command_(command), heading_(std::move(heading)) {}

  // The handler gets each occurrence, so for a flag that holds one value the last wins.
  CLI::Option* value(Text name, Text placeholder, Text help, const Handler& handler) {
    const auto handle_all = [name, handler](const CLI::results_t& texts) {
      for (Text text : texts) about(name, [&] { handler(text); });
      return true;
    };
    return command_.add_option(name, handle_all, help)
        ->take_all()
        ->option_text(placeholder)
        ->group(heading_);
  }

  CLI::Option* path(Text name, Text placeholder, Text help, std::string& target) {
    return value(name, placeholder, help, [&target](Text text) {
      if (text.empty()) throw usage_error("the path is empty");
      target = text;
    });
  }

  void integer(Text name, Text help, std::optional<int64_t>& target, int64_t min) {
    value(name, "N", help, [&target, min](Text text) { target = parse_integer(text, min); });
  }

  void repeated(Text name, Text placeholder, Text help, std::vector<std::string>& target) {
    value(name, placeholder, help, [&target](Text text) { target.push_back(text); });
  }

  void names(Text name, Text help, std::vector<std::string>& target) {
    value(name, "NAME,...", help, [&target](Text text) {
      for (Text item : split(text, ",")) target.push_back(item);
    });
  }

  CLI::Option* action(Text name, Text help, const std::function<void()>& handler) {
    return command_.add_flag_callback(name, handler, help)->option_text(" ")->group(heading_);
  }

  CLI::Option* toggle(Text name, Text help, bool& target) {
    return action(name, help, [&target] { target = true; });
  }

 private:
  CLI::App& command_;
  std::string heading_;
};

void add_session_flags(CLI::App& command, Options& options) {
  Flags flags(command, "Plugins and messages");
  flags.repeated("--plugin", "PATH", "Load this plugin first; may be repeated", options.plugins);
  flags.repeated("--plugin-dir", "DIR", "Search this folder for plugins; may be repeated",
                 options.plugin_dirs);
  command
      .add_flag_function(
          "-v,--verbose",
          [&](int64_t count) { options.log_level = count > 1 ? GRAFT_LOG_DEBUG : GRAFT_LOG_INFO; },
          "Say what is being done; -vv adds details")
      ->group("Plugins and messages");
  flags.action("-q,--quiet", "Print only results and errors",
               [&] { options.log_level = GRAFT_LOG_ERROR; });
}

void add_shape_flags(Flags& flags, Options& options) {
  flags.value("--shape", "NAME=1x3x224x224", "An input's shape, or a dimension as in batch=8",
              [&](Text text) { options.shapes.push_back(parse_shape(text)); });
  flags.value("--dim", "NAME[=MIN..MAX]", "Keep a dimension open; may be repeated",
              [&](Text text) { options.dimensions.push_back(parse_dimension(text)); });
}

void add_input_flags(CLI::App& command, Options& options) {
  Flags flags(command, "Inputs and outputs");
  flags.repeated("-i,--input", "[NAME=]FILE",
                 "A .npy, .npz, .pb, PNG or JPEG file; without names, they bind in order",
                 options.inputs);
  add_shape_flags(flags, options);
  flags.toggle("--open-dims", "Keep open all dimensions that --shape does not settle",
               options.opens_all_dimensions);
  flags.names("--outputs", "Cut the graph at these values or nodes", options.cut);
}

void add_image_flags(CLI::App& command, ImageOptions& image) {
  Flags flags(command, "Pictures (scaled to cover the input, then cropped at the centre)");
  CLI::Option* resize = flags.value("--resize", "N", "Scale the shorter side to N before cropping",
                                    [&](Text text) { image.resize = parse_integer(text, 1); });
  resize->excludes(
      flags.toggle("--stretch", "Distort the picture instead of cropping it", image.stretch));
  flags.value("--filter", "bilinear|bicubic", "How to scale (default: bilinear)", [&](Text text) {
    image.filter = is_second(text, "bilinear", "bicubic") ? Filter::bicubic : Filter::bilinear;
  });
  flags.value("--mean", "R,G,B", "Subtract this from pixels, which go from 0 to 1",
              [&](Text text) { image.mean = parse_pixel_statistics(text, true); });
  flags.value("--std", "R,G,B", "Then divide by this deviation",
              [&](Text text) { image.deviation = parse_pixel_statistics(text, false); });
  flags.value("--layout", "nchw|nhwc", "Where the channels are, if the shape does not tell",
              [&](Text text) {
                image.layout = is_second(text, "nchw", "nhwc") ? Layout::nhwc : Layout::nchw;
              });
  flags.toggle("--bgr", "The model takes blue first", image.bgr);
}

void add_config_flags(Flags& flags, Options& options) {
  flags.value("--config", "KEY=VALUE",
              "Set a key of 'graft plugins --config-keys'; may be repeated", [&](Text text) {
                const size_t equals = text.find('=');
                if (equals == std::string::npos) throw usage_error("'", text, "' is not KEY=VALUE");
                options.config.emplace_back(text.substr(0, equals), text.substr(equals + 1));
              });
  flags.path("--context", "FILE.json", "Read these settings from a file; flags override it",
             options.context_file);
}

void add_compile_flags(CLI::App& command, Options& options) {
  Flags flags(command, "Compiling");
  const auto set = [&](const char* key) {
    return [&options, key](Text value) { options.config.emplace_back(key, value); };
  };
  flags.value("--target", "NAME", "A target, or backends as in a,b (default: cpu)", set("target"));
  flags.value("--triple", "TRIPLE", "Compile for this architecture, such as aarch64-linux-gnu",
              set("arch.triple"));
  flags.value("--cpu", "NAME,...", "Compile for these processors, such as x86-64-v3,x86-64-v4",
              set("arch.cpu"));
  flags.value("--threads", "N", "Threads to use (default: one for each CPU)",
              [set](Text text) { set("threads")(concat(parse_integer(text, 0))); });
  flags.value("-O,--opt-level", "0..3",
              "1: clean-ups; 2: fusion; 3, the default: may change rounding",
              [&](Text text) { options.opt_level = parse_integer(text, 0, 3); });
  flags.names("--require-pass", "Run these passes at any level", options.required_passes);
  flags.names("--disable-pass", "Never run these passes", options.disabled_passes);
  flags.names("--instrument", "Watch the passes, such as with timing or print-ir",
              options.instruments);
  flags.path("--db", "FILE", "Apply this tuning database", options.database_file);
  flags.action("--strict", "Stop at a plugin's first failure", [set] {
    set("error.limit")("1");
    set("error.on_limit")("abort");
  });
  flags.action("--no-fallback", "Refuse what the target's first backend cannot run",
               [set] { set("fallback")("false"); });
  flags.action("--no-cache", "Neither read nor write the compile cache",
               [set] { set("cache")("false"); });
  flags.action("--verify", "Compare each pass and partition with the reference backend",
               [set] { set("verify")("true"); });
  flags.action("--isolate", "Run passes and codegens in processes that may crash or hang",
               [set] { set("isolate")("true"); });
  add_config_flags(flags, options);
  flags.path("--report", "FILE.json",
             "Write the passes, ops, partitions and errors, also on failure", options.report_file);
}

struct Command {
  std::string name;
  std::string help;
  void (*function)(Job&);
};

CLI::App& add_command(CLI::App& parent, const Command& command, Options& options) {
  CLI::App& added = *parent.add_subcommand(command.name, command.help);
  added.group("Commands");
  added.preparse_callback([&options, run = command.function](size_t) { options.command = run; });
  return added;
}

void add_subject(CLI::App& command, Text name, Text help, Options& options) {
  Flags(command, "Options")
      .path(name, " ", help, options.subject)
      ->multi_option_policy()
      ->required();
}

void add_model_command(CLI::App& app, const Command& command, Text example, Options& options,
                       const std::function<void(Flags)>& add_own_flags) {
  CLI::App& added = add_command(app, command, options);
  added.footer("Example:\n  graft " + command.name + " " + example);
  add_subject(added, "MODEL", "An ONNX file, graph text or an artifact", options);
  add_own_flags(Flags(added, "Options"));
  add_input_flags(added, options);
  add_image_flags(added, options.image);
  add_compile_flags(added, options);
  add_session_flags(added, options);
}

void add_tolerance_flags(Flags& flags, Options& options) {
  const auto set = [](std::optional<double>& target) {
    return [&target](Text text) {
      target = parse_number<double>(text);
      if (!target || !std::isfinite(*target) || *target < 0)
        throw usage_error("'", text, "' is not a number from 0 upwards");
    };
  };
  flags.value("--rtol", "X", "Allow this share of each expected element (default: 1e-4)",
              set(options.relative_tolerance));
  flags.value("--atol", "X", "And this much more (default: 1e-4 of the largest)",
              set(options.absolute_tolerance));
}

void add_info_command(CLI::App& app, Options& options) {
  CLI::App& command = add_command(
      app, {"info", "Describe a model or an artifact, without running it", print_info}, options);
  command.footer("Example:\n  graft info resnet50.graft");
  add_subject(command, "FILE", "An ONNX file, graph text or an artifact", options);
  Flags flags(command, "Options");
  flags.toggle("--json", "Print JSON", options.json);
  add_shape_flags(flags, options);
  add_session_flags(command, options);
}

void add_model_commands(CLI::App& app, Options& options) {
  add_model_command(
      app, {"run", "Run a model once", run_model},
      "resnet50.onnx --input cat.jpg --resize 256 --mean 0.485,0.456,0.406 \\\n"
      "    --std 0.229,0.224,0.225 --top 5 --labels imagenet.txt",
      options, [&](Flags flags) {
        flags.path("--output-dir", "DIR", "Write DIR/output_N.npy instead of printing a summary",
                   options.output_dir);
        flags.integer("--top", "Print the N best classes of the first output", options.top, 1);
        flags.path("--labels", "FILE", "Their names, one a line or as JSON", options.labels_file);
        flags.repeated("--expect", "[NAME=]FILE",
                       "Compare an output, a value or a node's result with this; may be repeated",
                       options.expected);
        add_tolerance_flags(flags, options);
      });
  add_model_command(
      app, {"debug", "Find the first node whose result is wrong or not finite", debug_model},
      "resnet50.onnx --input image.npy --reduce bug", options, [&](Flags flags) {
        flags.path("--reduce", "DIR", "Write the smallest model and inputs that show the fault",
                   options.output_dir);
        add_tolerance_flags(flags, options);
        flags.toggle("--json", "Print JSON", options.json);
      });
  add_info_command(app, options);
  add_model_command(app, {"compile", "Compile a model to an artifact", compile_artifact},
                    "bert.onnx -o bert.graft --shape batch_size=1 --shape sequence_length=128",
                    options, [&](Flags flags) {
                      flags
                          .path("-o,--output", "FILE.graft", "Where to write the artifact",
                                options.artifact_file)
                          ->required();
                    });
  add_model_command(
      app, {"export", "Compile a model to a C library that runs without Graft", export_library},
      "mobilenet.onnx -o out --name classifier --triple aarch64-linux-gnu", options,
      [&](Flags flags) {
        flags.path("-o,--output", "DIR", "Where to write the files", options.output_dir)
            ->required();
        flags.path("--name", "PREFIX", "Of the files and symbols (default: the model's file name)",
                   options.library_name);
      });
  add_model_command(
      app, {"bench", "Time a model; inputs that are not given are random", bench_model},
      "resnet50.onnx --threads 2 --profile --trace trace.json", options, [&](Flags flags) {
        flags.integer("--runs", "Timed runs (default: a second's worth, at least 10)", options.runs,
                      1);
        flags.integer("--warmup", "Runs before those (default: by time)", options.warmup, 0);
        flags.toggle("--profile", "Also time each kernel", options.profile);
        flags.path("--trace", "FILE.json", "Write the profile as a trace for ui.perfetto.dev",
                   options.trace_file);
        flags.toggle("--json", "Print JSON", options.json);
      });
  add_model_command(
      app, {"opt", "Print a model's graph after the passes", print_optimized},
      "resnet18.onnx --passes fold-batch-norm --max-elements 8", options, [&](Flags flags) {
        flags.value("--passes", "NAME,...", "Run just these, in this order", [&](Text text) {
          if (!options.passes) options.passes.emplace();
          for (Text pass : split(text, ",")) options.passes->push_back(pass);
        });
        flags.integer("--max-elements", "Leave out larger constants (default: only on a terminal)",
                      options.max_elements, 0);
        flags.toggle("--dot", "Print a picture for Graphviz, coloured by backend", options.dot);
      });
}

void add_runner_flags(Flags& flags, Text runner_help, Options& options) {
  flags.value("--runner", "NAME", runner_help, [&](Text text) { options.tuning.runner = text; });
  const auto set = [&](const char* key) {
    return [&options, key](Text value) {
      options.config.emplace_back(key, value);
      if (options.tuning.runner.empty()) options.tuning.runner = "nats";
    };
  };
  flags.value("--server", "URL", "The NATS server, such as tls://lab:4222", set("nats.server"));
  flags.value("--credentials", "FILE", "Holds USER:PASSWORD for it, or is a NATS .creds file",
              set("nats.credentials"));
  flags.value("--tls-ca", "FILE", "Use TLS, and trust this authority", set("nats.tls_ca"));
  flags.value("--queue", "NAME", "The kind of device (default: as in cpu-x86_64)",
              set("nats.queue"));
}

void add_tuning_commands(CLI::App& app, Options& options) {
  embed::TuneOptions& tuning = options.tuning;
  add_model_command(
      app, {"tune", "Find a model's fastest kernels by measuring", tune_model},
      "resnet18.onnx --db tuning.db --seconds 120", options, [&](Flags flags) {
        flags.value("--strategy", "NAME", "evolutionary (the default), descent, random or grid",
                    [&](Text text) { tuning.strategy = text; });
        flags.value("--trials", "N", "Measure at most N candidates",
                    [&](Text text) { tuning.trials = parse_integer(text, 1); });
        flags.value("--seconds", "N",
                    "Take about that long (default: 300, or no limit with --trials)",
                    [&](Text text) {
                      tuning.seconds = parse_number<double>(text).value_or(0);
                      if (!std::isfinite(tuning.seconds) || tuning.seconds <= 0)
                        throw usage_error("'", text, "' is not a positive number");
                    });
        flags.value("--at", "NAME=N[,N...]",
                    "Tune an open dimension at these sizes; may be repeated", [&](Text text) {
                      tuning.sizes.push_back(parse_shape(text));
                      options.opens_all_dimensions = true;
                    });
        flags.value("--seed", "N", "For the strategy (default: 0)",
                    [&](Text text) { tuning.seed = parse_integer(text, 0, INT64_MAX); });
        add_runner_flags(flags, "Where to measure: local (the default) or nats", options);
        flags.toggle("--json", "Print the summary as JSON", options.json);
      });
  app.get_subcommand("tune")->get_option("--db")->required()->description(
      "The tuning database, which is made if there is none");
  add_model_command(app, {"tasks", "List a model's tunable tasks and their knobs", list_tasks},
                    "resnet18.onnx --db tuning.db", options,
                    [&](Flags flags) { flags.toggle("--json", "Print JSON", options.json); });

  CLI::App& worker =
      add_command(app, {"worker", "Measure other machines' candidates", serve_tuners}, options);
  worker.footer("Example:\n  graft worker --server tls://lab:4222 --credentials lab.txt");
  Flags flags(worker, "Options");
  add_runner_flags(flags, "Whose jobs to take (default: nats)", options);
  flags.value("--target", "NAME", "The target that names the default queue (default: cpu)",
              [&](Text text) { options.config.emplace_back("target", text); });
  add_config_flags(flags, options);
  add_session_flags(worker, options);

  CLI::App& db = *app.add_subcommand("db", "Merge or export tuning databases");
  db.group("Commands")->require_subcommand(1);
  CLI::App& merge = add_command(
      db, {"merge", "Add the records of others to a database", merge_databases}, options);
  add_subject(merge, "TARGET", "The database to add to, which is made if there is none", options);
  merge.add_option("SOURCES", options.merged_databases, "The databases to read")->required();
  add_subject(
      add_command(db, {"export", "Print each record as a line of JSON", export_database}, options),
      "FILE", "A tuning database", options);
}

void add_check_flags(CLI::App& command, Options& options) {
  command.footer("Example:\n  graft plugins check build/my-pass.so --model resnet18.onnx");
  add_subject(command, "PATH", "A plugin's shared object", options);
  Flags flags(command, "Options");
  flags.path("--model", "FILE", "Also try it on this model", options.checked_model);
  flags.integer("--graphs", "How many graphs to generate (default: 200)", options.checked_graphs,
                0);
  flags.integer("--seconds", "After which a step counts as hung (default: 20)",
                options.check_seconds, 1);
  add_config_flags(flags, options);
  add_input_flags(command, options);
}

void add_new_command(CLI::App& plugins, Options& options) {
  CLI::App& command =
      add_command(plugins, {"new", "Write a small working project", create_plugin}, options);
  command.footer("Example:\n  graft plugins new pass my-pass");
  command.add_option("KIND", options.plugin_kind, "pass, backend, search or instrument")
      ->required();
  add_subject(command, "DIR", "A folder that is new or empty", options);
  Flags(command, "Options")
      .path("--name", "NAME", "Of the plugin (default: the folder's)", options.plugin_name);
}

void add_listing_commands(CLI::App& app, Options& options) {
  const auto add_listing = [&](CLI::App& parent, const Command& command) -> CLI::App& {
    CLI::App& added = add_command(parent, command, options);
    Flags(added, "Options").toggle("--json", "Print JSON", options.json);
    add_session_flags(added, options);
    return added;
  };
  CLI::App& plugins =
      add_listing(app, {"plugins", "List, describe, start or check plugins", list_plugins});
  Flags(plugins, "Options")
      .toggle("--config-keys", "List the keys of --config", options.config_keys);
  add_listing(plugins, {"list", "List all that the search finds (the default)", list_plugins});
  add_subject(add_listing(plugins, {"info", "Print a plugin's manifest", describe_plugin}), "NAME",
              "A plugin, or something that it provides", options);
  add_subject(add_listing(plugins, {"load", "Load a file to see that it works", load_plugin}),
              "PATH", "A plugin's shared object", options);
  add_check_flags(
      add_listing(plugins, {"check", "Test a plugin against the ABI's rules", check_plugin}),
      options);
  add_new_command(plugins, options);
  add_listing(app, {"targets", "List the targets, their backends and the devices", list_targets});
}

}  // namespace

std::optional<Options> parse_arguments(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Graft compiles neural networks to native code, and runs them.", "graft");
  app.get_formatter()->column_width(30);
  app.get_formatter()->label("SUBCOMMAND", "COMMAND");
  app.require_subcommand(0, 1);
  app.set_help_flag("-h,--help", "Print this help");
  app.set_version_flag("--version", concat("graft ", embed::version()))
      ->description("Print the version");
  add_model_commands(app, options);
  add_tuning_commands(app, options);
  add_listing_commands(app, options);
  add_session_flags(app, options);
  app.footer(
      "'graft COMMAND --help' lists a command's flags.\n"
      "Exit codes: 0 done, 1 failed, 2 usage, 3 valid but unsupported, 4 bad input file.");

  try {
    app.parse(argc, argv);
  } catch (const CLI::CallForHelp&) {
    print(app.help());
    return std::nullopt;
  } catch (const CLI::CallForVersion& version) {
    print(concat(version.what(), '\n'));
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    const auto chosen = app.get_subcommands();
    throw usage_error(error.what(), "; see 'graft ",
                      chosen.empty() ? "" : chosen[0]->get_name() + " ", "--help'");
  }
  if (!options.command) throw usage_error("no command was given\n\n", app.help());
  return options;
}

}  // namespace graft::cli
