// Instruments, ops, importers, devices and runners.
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>

#include "check/examination.hpp"
#include "graft/device.h"
#include "graft/importer.h"
#include "graft/runner.h"

namespace graft::check {
namespace {

void optimize(const embed::Source& source, const embed::CompileOptions& options) {
  source.optimize(options, std::nullopt, 0);
}

void expect_success(std::string_view function, graft_code code) {
  if (code != GRAFT_OK)
    throw Fault(concat("its `", function, "` failed with ", embed::code_name(code)), advice_on(""));
}

// Throws unless the op either expands or refuses the node. Yields whether it expanded.
bool expands(Examination& exam, const Case& tried) {
  embed::PassContext context = exam.context();
  const embed::Scope scope(context);
  exam.begin(tried);
  try {
    const Json report = exam.compile(
        tried, [](const auto& source, const auto& options) { source.compile(options); });
    return report["ops"].contains(exam.name());
  } catch (const Error& error) {
    if (tried.text.empty() ||
        (error.code() != GRAFT_INVALID_INPUT && error.code() != GRAFT_UNSUPPORTED))
      throw;
    return false;
  }
}

Case node_of(const Json& op, std::string_view type) {
  std::string text = "graft 1\n";
  std::string operands;
  for (int i = 0; i < op["inputs"]; ++i) {
    text += concat("input %x", i, ": ", type, '\n');
    operands += concat(i > 0 ? ", %x" : "%x", i);
  }
  std::string outputs;
  for (int i = 0; i < op["outputs"]; ++i) {
    text += concat(i > 0 ? ", %y" : "%y", i);
    outputs += concat("output y", i, " = %y", i, '\n');
  }
  return {concat("inputs of type ", type),
          concat(text, " = ", op["name"].dump(), '(', operands, ")\n", outputs)};
}

// A bench whose report is the job's last part.
struct Desk : graft_bench, graft_outcomes {
  Desk()
      : graft_bench{sizeof(graft_bench), echo},
        graft_outcomes{sizeof(graft_outcomes), take, lose} {}

  static graft_code echo(graft_bench*, const graft_call*, const graft_job* job,
                         graft_writer report) {
    const graft_bytes last = job->parts[job->part_count - 1].bytes;
    report.write(report.self, {static_cast<const char*>(last.data), last.length});
    return GRAFT_OK;
  }
  static void take(graft_outcomes* self, uint64_t job, graft_bytes report) {
    static_cast<Desk*>(self)->reports.try_emplace(job, static_cast<const char*>(report.data),
                                                  report.length);
  }
  static void lose(graft_outcomes* self, uint64_t job, graft_code /*code*/, graft_str message) {
    static_cast<Desk*>(self)->reports.try_emplace(job, view(message));
  }

  std::map<uint64_t, std::string> reports;
};

}  // namespace

void check_instrument(Examination& exam) {
  const auto watch = [&](const Case& tried) {
    embed::PassContext context = exam.context();
    context.set_bool("verify", false).add_instrument(exam.name());
    context.set_int("error.limit", 1).set_string("error.on_limit", "abort").push();
    exam.compile(tried, optimize);
    context.pop();
  };
  std::vector<Case> first;
  exam.begin("life cycle", "");
  exam.for_each_graph([&](const Case& tried) {
    watch(tried);
    if (first.empty()) first.push_back(tried);
  });
  exam.report(Status::ok, "it enters, watches the passes and exits");
  if (const std::optional<Case> model = exam.own_model()) {
    exam.begin("your model", "");
    exam.begin(*model);
    watch(*model);
    exam.report(Status::ok, "it watched the passes");
  }
  if (!first.empty()) exam.check_sizes([&](Host /*host*/) { watch(first.front()); });
}

void check_op(Examination& exam) {
  std::vector<Case> expanded;
  exam.begin("expansion", "");
  for (const char* type : {"f32[2, 3, 4, 5]", "f32[4, 4]", "f32[7]", "f32[]", "f32[2, 0]",
                           "f16[3, 3]", "i64[3, 3]", "bool[3]"}) {
    if (const Case tried = node_of(exam.provision(), type); expands(exam, tried))
      expanded.push_back(tried);
  }
  exam.report(Status::ok, "for each type of input, it is valid or the op refuses");
  if (const std::optional<Case> model = exam.own_model()) {
    exam.begin("your model", "");
    const bool is_used = expands(exam, *model);
    if (is_used) expanded.push_back(*model);
    exam.report(is_used ? Status::ok : Status::warning,
                is_used ? "the model compiles with it" : "the model does not use it",
                is_used ? "" : "The op for an ONNX operator is named DOMAIN.TYPE.");
  }
  exam.begin("effect", "");
  if (expanded.empty())
    return exam.report(Status::warning, "it expanded nothing",
                       "Give --model a model or graph text that uses it.");
  exam.report(Status::ok, concat("it expanded in ", expanded.size(), " graphs"));
  exam.check_sizes([&](Host /*host*/) {
    if (!expands(exam, expanded.front())) throw Fault("it refused what it takes otherwise", "");
  });
}

void check_importer(Examination& exam) {
  const auto table = exam.table<graft_importer>();
  const auto recognizes = [&](std::string_view content) {
    // A copy of just that size, so that a sanitizer sees a read past it.
    const std::vector<char> copy(content.begin(), content.end());
    return table.recognizes(table.data, {copy.data(), copy.size()}) != 0;
  };
  exam.begin("formats", "on content that is no model",
             "`recognizes` gets any file, of any length.");
  if (recognizes("") || recognizes(std::string(100, '\0')) || recognizes("Just some text.\n"))
    throw Fault("it takes that for its own format", "");
  exam.report(Status::ok, "it leaves files of other formats");

  const std::optional<Case> model = exam.own_model();
  exam.begin("effect", "");
  std::ostringstream file;
  if (model) file << std::ifstream(model->name, std::ios::binary).rdbuf();
  const std::string content = std::move(file).str();
  if (!recognizes(content))
    return exam.report(Status::warning, "it read nothing", "Give --model a file in its format.");
  const auto import = [&] {
    embed::PassContext context = exam.context();
    const embed::Scope scope(context.set_bool("verify", false));
    exam.begin(*model);
    exam.compile(*model, optimize);
  };
  import();
  exam.report(Status::ok, "it read your model into a valid graph");

  exam.begin("damage", "on your model, cut short",
             "Check each length that the file states, and fail with GRAFT_INVALID_INPUT.");
  for (size_t length = content.size() / 2; length > 0; length /= 2) {
    try {
      optimize(exam.session().open_memory(std::string_view(content).substr(0, length)), {});
    } catch (const Error& error) {
      if (error.code() == GRAFT_INTERNAL) throw;
    }
  }
  exam.report(Status::ok, "it survives a file that is cut short");
  exam.check_sizes([&](Host /*host*/) { import(); });
}

void check_device(Examination& exam) {
  const auto table = exam.table<graft_device>();
  exam.begin("life cycle", "while it was opened, used and closed",
             "Copies take an offset in bytes, run in order, and are complete after `finish`.");
  exam.with_call([&](const graft_call* call) {
    for (int round = 0; round < 2; ++round) {
      void* device = nullptr;
      if (table.open(table.data, call, &device) != GRAFT_OK && round == 0)
        return exam.report(
            Status::warning, "it does not open here",
            "'graft targets' gives its reason. Check it on a machine that has its hardware.");
      if (table.find_interface(device, borrow("nobody.knows/1")))
        throw Fault("it offers an interface that nobody has defined",
                    "Return NULL for an unknown name.");
      constexpr size_t kOffset = 128;
      std::vector<uint8_t> sent(1001);
      std::iota(sent.begin(), sent.end(), round);
      std::vector<uint8_t> received(sent.size());
      void* buffer = nullptr;
      expect_success("allocate", table.allocate(device, call, sent.size(), &buffer));
      expect_success("upload", table.upload(device, call, buffer, kOffset,
                                            {&sent[kOffset], sent.size() - kOffset}));
      expect_success("upload", table.upload(device, call, buffer, 0, {sent.data(), kOffset}));
      expect_success("download",
                     table.download(device, call, buffer, 0, received.data(), 2 * kOffset));
      expect_success("download",
                     table.download(device, call, buffer, 2 * kOffset, &received[2 * kOffset],
                                    sent.size() - (2 * kOffset)));
      expect_success("finish", table.finish(device, call));
      table.release(device, buffer);
      table.close(device);
      if (received != sent) throw Fault("other bytes came back than were sent", "");
    }
    exam.report(Status::ok, "it opens twice, and gives back the bytes that it was sent");
  });
}

void check_runner(Examination& exam) {
  const auto table = exam.table<graft_runner>();
  exam.begin("life cycle", "while it carried jobs",
             "Each job needs one outcome, under its own `id`.");
  exam.with_call([&](const graft_call* call) {
    Desk desk;
    void* instance = nullptr;
    if (table.create(table.data, call, &desk, &desk, &instance) != GRAFT_OK)
      return exam.report(Status::warning, "it does not start here",
                         "Give --config the keys that it needs.");
    constexpr uint64_t kJobs = 3;
    for (uint64_t id = 1; id <= kJobs; ++id) {
      const std::string text = concat("job ", id);
      const graft_job_part part{{}, {text.data(), text.size()}};
      const graft_job job{sizeof job, id, &part, 1, 1};
      expect_success("submit", table.submit(instance, call, &job));
    }
    while (desk.reports.size() < kJobs) expect_success("collect", table.collect(instance, call));
    table.destroy(instance);
    if (desk.reports.begin()->first != 1 || desk.reports.rbegin()->first != kJobs)
      throw Fault("it reported on a job that it was not given", "");
    exam.report(Status::ok, "each job got its outcome");
  });
}

}  // namespace graft::check
