#include "command.hpp"

#include <sys/stat.h>

#include <csignal>
#include <protozero/pbf_writer.hpp>

namespace graft::cli {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

constexpr const char* kSum = R"(graft 1
input %x: f32[2, 3]
input %y: f32[3]
%rectified = relu(%x) from "first"
%sum = add(%rectified, %y) from "second"
%negated = neg(%y) from "third"
output sum = %sum
output negated = %negated
)";

constexpr const char* kLookup = R"(graft 1
input %ids: i64[64]
const %table: f32[1] = [5]
%found = gather(%table, %ids)
output found = %found
)";

std::string demo(std::string_view name) {
  return concat(GRAFT_SOURCE_DIR "/sdk/examples/demo/", name);
}

// An ONNX model of one node from "x", of f32[batch, 3], to "z". The numbers are onnx.proto's.
std::string onnx_model(const std::string& op) {
  using protozero::pbf_writer;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(1, 8);
  {
    pbf_writer graph(model, 7);
    {
      pbf_writer node(graph, 1);
      node.add_string(1, "x");
      node.add_string(2, "z");
      node.add_string(3, "only node");
      node.add_string(4, op);
    }
    for (const auto& [field, name] : {std::pair{11, "x"}, std::pair{12, "z"}}) {
      pbf_writer value(graph, field);
      value.add_string(1, name);
      pbf_writer type(value, 2);
      pbf_writer tensor(type, 1);
      tensor.add_int32(1, 1);
      pbf_writer shape(tensor, 2);
      pbf_writer(shape, 1).add_string(2, "batch");
      pbf_writer(shape, 1).add_int64(1, 3);
    }
  }
  pbf_writer(model, 8).add_int64(2, 17);
  return bytes;
}

class Graft : public Command {
 protected:
  Graft() {
    write("sum.txt", kSum);
    write("x.npy", to_npy(Tensor::of(DType::f32, {2, 3}, {1, -2, 3, -4, 5, -6})));
    write("y.npy", to_npy(Tensor::of(DType::f32, {3}, {10, 20, 30})));
  }

  static Words run_sum(const Words& inputs, const Words& flags = {}) {
    Words words{"run", "sum.txt", "--output-dir", "out"};
    for (const std::string& input : inputs) words.insert(words.end(), {"--input", input});
    words.insert(words.end(), flags.begin(), flags.end());
    return words;
  }

  static void expect_sum() {
    EXPECT_THAT(output(0), ElementsAre(11, 20, 33, 10, 25, 30));
    EXPECT_THAT(output(1), ElementsAre(-10, -20, -30));
    fs::remove_all("out");
  }
};

TEST_F(Graft, HelpAndVersionGoToStandardOutput) {
  EXPECT_THAT(succeed({"--help"}).out, AllOf(HasSubstr("compile"), HasSubstr("Exit codes")));
  EXPECT_THAT(succeed({"run", "--help"}).out, AllOf(HasSubstr("--top"), HasSubstr("Example")));
  EXPECT_THAT(succeed({"--version"}).out, ContainsRegex("^graft [0-9]+\\.[0-9]+"));
}

TEST_F(Graft, AMistakeInTheFlagsIsAUsageError) {
  expect_refusal({}, 2, {"no command"});
  expect_refusal({"rum"}, 2, {"rum"});
  expect_refusal({"run"}, 2, {"MODEL", "graft run --help"});
  expect_refusal({"compile", "sum.txt"}, 2, {"--output"});
  for (const auto& [flag, value, cause] : std::vector<std::array<std::string, 3>>{
           {"--opt-level", "4", "from 0 to 3"},
           {"--threads", "two", "'two'"},
           {"--shape", "x=2x-3", "'-3'"},
           {"--mean", "123.7", "divide 123.7 by 255"},
           {"--std", "0", "not a positive"},
           {"--config", "threads", "KEY=VALUE"},
           {"--config", "thread=1", "threads"},
           {"--disable-pass", "fold-batchnorm", "fold-batch-norm"},
           {"--target", "cpv", "cpv"},
       }) {
    expect_refusal({"bench", "sum.txt", flag, value}, 2, {cause});
  }
}

TEST_F(Graft, InputsBindByPositionOrByName) {
  write("données d'été/x=1.npy", read_file("x.npy"));
  write("x=y.npy", read_file("y.npy"));
  for (const Words& inputs : std::vector<Words>{
           {"x.npy", "y.npy"},
           {"y=y.npy", "x=x.npy"},
           {"y.npy", "x=x.npy"},
           {"données d'été/x=1.npy", "y=x=y.npy"},
           {sample_path("x.pb"), sample_path("y.pb")},
           {sample_path("named.npz")},
           {sample_path("positional.npz")},
           {"x.npy", "y=" + sample_path("zip64.npz")},
       }) {
    SCOPED_TRACE(concat(inputs));
    succeed(run_sum(inputs));
    expect_sum();
  }
}

TEST_F(Graft, InputsThatCannotBeMatchedAreRefused) {
  expect_refusal(run_sum({"x.npy"}), 2, {"'y'", "f32[3]"});
  expect_refusal(run_sum({"x.npy", "y.npy", "y.npy"}), 2, {"no input is left for y.npy"});
  expect_refusal(run_sum({"x.npy", "z=y.npy"}), 2, {"no input 'z'", "'x', 'y'"});
  expect_refusal(run_sum({"x=x.npy", "x=x.npy"}), 2, {"more than once"});
  expect_refusal(run_sum({sample_path("misnamed.npz")}), 4, {"'a', 'b'", "'x', 'y'"});
}

TEST_F(Graft, ABadInputFileIsNamedWithItsFault) {
  write("integers.npy", to_npy(checked_zeros(DType::i64, {2, 3})));
  write("short.npy", read_file("x.npy").substr(0, 140));
  write("empty.npy", "");
  write("table.csv", "1,2,3\n");
  write("pointer.npy", "version https://git-lfs.github.com/spec/v1\n");
  for (const auto& [file, cause] : std::vector<std::array<std::string, 2>>{
           {"absent.npy", "No such file"},
           {"private", "directory"},
           {"y.npy", "'x' of f32[2, 3]: it has the shape [3]"},
           {"integers.npy", "i64, not f32"},
           {"short.npy", "truncated"},
           {"empty.npy", "empty"},
           {"table.csv", "not a .npy"},
           {"pointer.npy", "Git LFS"},
       }) {
    expect_refusal(run_sum({file, "y.npy"}), 4, {file, cause});
  }
  EXPECT_FALSE(fs::exists("out"));
}

TEST_F(Graft, ABadModelFileIsNamed) {
  const std::string model = read_file(demo("shapes.onnx"));
  write("truncated.onnx", model.substr(0, model.size() / 2));
  write("text.onnx", "Not a model.\n");
  write("empty.onnx", "");
  succeed({"compile", "sum.txt", "-o", "whole.graft"});
  write("truncated.graft", read_file("whole.graft").substr(0, 200));
  for (const char* file : {"absent.onnx", "truncated.onnx", "text.onnx", "empty.onnx", "x.npy",
                           "truncated.graft", "private"}) {
    expect_refusal({"run", file}, 4, {file});
  }
  write("wide.txt", std::string("\xff\xfeg\0r\0a\0f\0t\0", 12));
  expect_refusal({"run", "wide.txt"}, 4, {"wide.txt", "UTF-16"});
}

TEST_F(Graft, AnUnsupportedOperatorIsNamedWithItsNode) {
  write("unknown.onnx", onnx_model("ImageDecoder"));
  expect_refusal({"run", "unknown.onnx", "-i", "x.npy"}, 3, {"ImageDecoder", "only node"});
}

TEST_F(Graft, AConversionIsNoticedUnlessQuiet) {
  write("y64.npy", to_npy(Tensor::of(DType::f64, {3}, {10, 20, 30})));
  EXPECT_THAT(succeed(run_sum({"x.npy", "y64.npy"})).err, HasSubstr("from f64 to f32"));
  expect_sum();
  EXPECT_EQ(succeed(run_sum({"x.npy", "y64.npy"}, {"--quiet"})).err, "");
}

TEST_F(Graft, AConversionThatChangesAnIntegerIsRefused) {
  write("small.txt", "graft 1\ninput %n: i32[1]\noutput n = %n\n");
  write("large.npy", to_npy(Tensor::of(DType::i64, {1}, {0x1p32})));
  expect_refusal({"run", "small.txt", "-i", "large.npy"}, 4, {"4294967296", "i32"});
}

TEST_F(Graft, ADynamicDimensionComesFromTheInputOrTheShapeFlag) {
  write("relu.onnx", onnx_model("Relu"));
  succeed({"run", "relu.onnx", "-i", "x.npy", "--output-dir", "out"});
  EXPECT_THAT(output(), ElementsAre(1, 0, 3, 0, 5, 0));
  for (const char* shape : {"x=5x3", "5,3", "batch=5"}) {
    EXPECT_THAT(succeed({"opt", "relu.onnx", "--shape", shape}).out, HasSubstr("f32[5, 3]"));
  }
  expect_refusal({"compile", "relu.onnx", "-o", "relu.graft"}, 2, {"batch", "--shape"});
}

TEST_F(Graft, OneArtifactRunsAndIsTimedAtAnyShapeInItsRange) {
  write("open.txt", "graft 1 symbol n: 0..99 input %x: f32[n, 3] %y = relu(%x) output y = %y");
  succeed({"compile", "open.txt", "-o", "open.graft", "--dim", "n=1..4", "--target", "reference"});
  succeed({"run", "open.graft", "-i", "x.npy", "--output-dir", "out"});
  EXPECT_THAT(output(), ElementsAre(1, 0, 3, 0, 5, 0));
  for (const char* shape : {"x=4x3", "4,3", "n=1"})
    succeed({"bench", "open.graft", "--shape", shape, "--runs", "1", "--warmup", "0"});
  expect_refusal({"bench", "open.graft"}, 2, {"'n'", "1..4", "--shape"});
  expect_refusal({"bench", "open.graft", "--shape", "n=5"}, 2, {"'n' is 5", "1..4"});
  expect_refusal({"run", "open.txt", "--dim", "n=3..9", "-i", "x.npy"}, 4, {"'n' is 2", "3..9"});
  expect_refusal({"run", "open.txt", "--dim", "n=3"}, 2, {"NAME=MIN..MAX"});
}

TEST_F(Graft, ACutTakesAllInputsOrJustThoseThatItNeeds) {
  for (const Words& inputs : std::vector<Words>{{"x.npy", "y.npy"}, {"y.npy"}}) {
    succeed(run_sum(inputs, {"--outputs", "negated"}));
    EXPECT_THAT(listing("out"), ElementsAre("output_0.npy"));
    EXPECT_THAT(output(), ElementsAre(-10, -20, -30));
  }
}

TEST_F(Graft, ACutDoesNotHideAMisspeltShape) {
  succeed(run_sum({"y.npy"}, {"--outputs", "negated", "--shape", "x=2x3"}));
  expect_refusal(run_sum({"y.npy"}, {"--outputs", "negated", "--shape", "xx=2x3"}), 2, {"'xx'"});
  write("relu.onnx", onnx_model("Relu"));
  expect_refusal({"opt", "relu.onnx", "--outputs", "z", "--shape", "bach=5"}, 2,
                 {"'bach'", "'batch'"});
}

TEST_F(Graft, OutputsOfAnEarlierRunAreKeptWithAWarning) {
  EXPECT_EQ(succeed(run_sum({"x.npy", "y.npy"})).err, "");
  const Words one_output = run_sum({"y.npy"}, {"--outputs", "negated"});
  EXPECT_THAT(succeed(one_output).err, HasSubstr("out/output_1.npy is left from an earlier run"));
  write("out/output_2.npy", "old");
  EXPECT_THAT(succeed(one_output).err, HasSubstr("out/output_1.npy to output_2.npy are left"));
  EXPECT_EQ(read_file("out/output_2.npy"), "old");
}

TEST_F(Graft, CompileFlagsAreNotSilentlyIgnoredForAnArtifact) {
  succeed({"compile", "sum.txt", "-o", "sum.graft", "--target", "reference"});
  const auto run = [](Words words) {
    words.insert(words.begin(), {"run", "sum.graft", "-i", "x.npy", "-i", "y.npy"});
    return words;
  };
  EXPECT_EQ(succeed(run({"--report", "report.json"})).err, "");
  EXPECT_EQ(json_in("report.json")["target"], "reference");
  EXPECT_EQ(succeed(run({"--target", "reference", "--no-fallback"})).err, "");
  expect_refusal(run({"--target", "cpu"}), 2, {"compiled for the target 'reference', not 'cpu'"});
  EXPECT_THAT(succeed(run({"-O1", "--cpu", "generic"})).err,
              AllOf(HasSubstr("--opt-level has no effect"), HasSubstr("--cpu has no effect")));
}

TEST_F(Graft, WithoutAFolderASummaryIsPrinted) {
  EXPECT_EQ(succeed({"run", "sum.txt", "-i", "x.npy", "-i", "y.npy"}).out,
            "sum: f32[2, 3] = [11, 20, 33, 10, 25, 30]\nnegated: f32[3] = [-10, -20, -30]\n");
}

TEST_F(Graft, TopRanksEachRow) {
  write("labels.txt", "\xef\xbb\xbfone\r\ntwo\r\nthree\r\n");
  EXPECT_EQ(succeed(run_sum({"x.npy", "y.npy"}, {"--top", "2", "--labels", "labels.txt"})).out,
            "row 0  2  three  33\nrow 0  1  two    20\nrow 1  2  three  30\nrow 1  1  two    25\n");
  expect_refusal(run_sum({"x.npy", "y.npy"}, {"--labels", "sum.txt"}), 4,
                 {"8 labels", "3 classes"});
}

TEST_F(Graft, TheDemoFoldsItsBatchNormsAndFindsTheStar) {
  succeed({"compile", demo("shapes.onnx"), "-o", "mes formes.graft", "--report", "report.json"});
  const auto report = json_in("report.json");
  EXPECT_EQ(report["ops"]["conv"], 4);
  EXPECT_FALSE(report["ops"].contains("batch_norm"));
  EXPECT_THAT(succeed({"run", "mes formes.graft", "-i", demo("sample.png"), "--top", "1",
                       "--labels", demo("labels.txt")})
                  .out,
              ContainsRegex("^3  star  0\\.9[0-9]*\n$"));
}

TEST_F(Graft, AnArtifactRunsWithoutLlvmOrProtobuf) {
  succeed({"compile", "sum.txt", "-o", "sum.graft", "--no-fallback"});
  setenv("LD_DEBUG", "files", /*overwrite=*/1);
  const Outcome outcome = succeed({"run", "sum.graft", "-i", sample_path("x.pb"), "-i",
                                   sample_path("y.pb"), "--output-dir", "out"});
  unsetenv("LD_DEBUG");
  expect_sum();
  EXPECT_THAT(outcome.err, HasSubstr("libgraft.so"));
  EXPECT_THAT(outcome.err, Not(ContainsRegex("libLLVM|libprotobuf|libonnx")));
}

TEST_F(Graft, OptPrintsAModelThatRuns) {
  const std::string before = succeed({"opt", demo("shapes.onnx"), "--opt-level", "0"}).out;
  EXPECT_THAT(before, HasSubstr("batch_norm("));
  write("before.txt", before);
  write("after.txt", succeed({"opt", "before.txt", "--passes", "fold-batch-norm"}).out);
  EXPECT_THAT(read_file("after.txt"), Not(HasSubstr("batch_norm(")));
  EXPECT_THAT(succeed({"run", "after.txt", "-i", demo("sample.png"), "--top", "1"}).out,
              testing::StartsWith("3  0.9"));
}

TEST_F(Graft, FlagsOverrideTheContextFile) {
  write("context.json", "\xef\xbb\xbf{\"version\": 1,\r\n\"opt_level\": 0}\r\n");
  Words words{"opt", demo("shapes.onnx"), "--max-elements", "0", "--context", "context.json"};
  EXPECT_THAT(succeed(words).out, HasSubstr("batch_norm("));
  words.emplace_back("-O3");
  EXPECT_THAT(succeed(words).out, Not(HasSubstr("batch_norm(")));
  expect_refusal({"opt", "sum.txt", "--context", "sum.txt"}, 4, {"sum.txt"});
}

TEST_F(Graft, AFailureKeepsTheOldFilesAndLeavesNoNewOnes) {
  write("old.graft", "old");
  write("unknown.onnx", onnx_model("ImageDecoder"));
  write("out/output_0.npy", "old");
  fs::create_directory("out/output_1.npy");
  const auto before = files();
  expect_refusal({"compile", "unknown.onnx", "-i", "x.npy", "-o", "old.graft"}, 3, {});
  expect_refusal({"compile", "sum.txt", "-o", "old.graft", "--report", "no/r.json"}, 1, {"no/r"});
  expect_refusal(run_sum({"x.npy", "y.npy"}), 1, {"output_1.npy", "directory"});
  EXPECT_EQ(files(), before);
  EXPECT_THAT(listing("out"), ElementsAre("output_0.npy", "output_1.npy"));
  EXPECT_EQ(read_file("old.graft"), "old");
  EXPECT_EQ(read_file("out/output_0.npy"), "old");
}

TEST_F(Graft, AnInputIsNeverOverwritten) {
  expect_refusal({"compile", "sum.txt", "-o", "./sum.txt"}, 2, {"will not write"});
  expect_refusal(run_sum({"x=x.npy", "y.npy"}, {"--report", "x.npy"}), 2, {"will not write"});
  EXPECT_EQ(read_file("sum.txt"), kSum);
}

TEST_F(Graft, TheReportIsWrittenAfterAFailureAtAnyStage) {
  write("unknown.onnx", onnx_model("ImageDecoder"));
  write("lookup.txt", kLookup);
  write("ids.npy", to_npy(Tensor::of(DType::i64, {64}, Numbers(64, 9))));
  for (const auto& [model, input, code] : std::vector<std::array<std::string, 3>>{
           {"absent.onnx", "x.npy", "invalid_input"},
           {"unknown.onnx", "x.npy", "unsupported"},
           {"lookup.txt", "ids.npy", "invalid_input"},
       }) {
    fs::remove("report.json");
    expect_refusal({"run", model, "-i", input, "--report", "report.json"},
                   code == "unsupported" ? 3 : 4, {});
    const auto report = json_in("report.json");
    ASSERT_EQ(report["errors"].size(), 1) << report;
    EXPECT_EQ(report["errors"][0]["code"], code);
    EXPECT_EQ(report["partitions"].empty(), model != "lookup.txt");
  }
}

TEST_F(Graft, AResultThatCannotBePrintedIsAFailure) {
  const Outcome outcome = finish(start({"opt", "sum.txt"}, "/dev/full"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("standard output"));
}

TEST_F(Graft, ASignalStopsItAndLeavesNoFiles) {
  ASSERT_EQ(mkfifo("pipe", 0600), 0);
  const auto before = files();
  const pid_t process =
      start({"bench", "sum.txt", "-i", "pipe", "--runs", "2000000000", "--trace", "t"});
  write("pipe", read_file("x.npy"));  // Returns once the command is reading its inputs.
  kill(process, SIGTERM);
  const Outcome outcome = finish(process);
  EXPECT_EQ(outcome.status, -SIGTERM);
  EXPECT_EQ(outcome.err, "graft: error: interrupted\n");
  EXPECT_EQ(files(), before);
}

TEST_F(Graft, BenchMakesUpValidIndices) {
  write("lookup.txt", kLookup);
  const auto result =
      succeed({"bench", "lookup.txt", "--runs", "7", "--warmup", "2", "--json"}).json();
  EXPECT_EQ(result["runs"], 7);
  EXPECT_EQ(result["warmup_runs"], 2);
  EXPECT_LE(result["min_ms"], result["median_ms"]);
  EXPECT_LE(result["median_ms"], result["max_ms"]);
}

TEST_F(Graft, TheProfileAccountsForEachKernel) {
  write("product.txt",
        "graft 1\ninput %a: f32[8, 16]\ninput %b: f32[16, 32]\n"
        "%c = matmul(%a, %b) from \"the \\\"product\\\"\"\noutput c = %c\n");
  Words words{"bench", "product.txt", "--runs", "3", "--warmup", "0", "--profile"};
  EXPECT_THAT(succeed(words).out, AllOf(HasSubstr("GFLOP/s"), HasSubstr("the \"product\"")));

  words.insert(words.end(), {"--json", "--trace", "trace.json"});
  const auto result = succeed(words).json();
  double share = 0;
  double flops = 0;
  for (const auto& kernel : result["kernels"]) {
    share += kernel["share"].get<double>();
    flops += kernel["flops"].get<double>();
    EXPECT_DOUBLE_EQ(
        kernel["peak_fraction"].get<double>() * result["peak_gflops"]["cpu"].get<double>(),
        kernel["flops"].get<double>() / kernel["median_ms"].get<double>() / 1e6);
  }
  EXPECT_DOUBLE_EQ(share, 1);
  EXPECT_EQ(flops, 2 * 8 * 16 * 32);

  const auto events = json_in("trace.json")["traceEvents"];
  ASSERT_EQ(events.size(), 3 * (1 + result["kernels"].size()));
  const auto end_of = [](const auto& event) { return double{event["ts"]} + double{event["dur"]}; };
  EXPECT_GE(events.back()["ts"], events[2]["ts"]);
  EXPECT_LE(end_of(events.back()), end_of(events[2]));
}

TEST_F(Graft, PluginsAreListedDescribedAndLoaded) {
  write("extra/broken.so", "no library");
  std::map<std::string, nlohmann::json> by_name;
  for (const auto& row : succeed({"plugins", "--json", "--plugin-dir", "extra"}).json()) {
    by_name[fs::path(row["path"]).filename() == "broken.so" ? "broken" : row["name"]] = row;
  }
  EXPECT_THAT(by_name.at("broken")["status"], testing::StartsWith("rejected"));
  const nlohmann::json& pass = by_name.at("fold-batch-norm");
  EXPECT_EQ(pass["kind"], "pass");
  EXPECT_EQ(pass["status"], "ok");

  EXPECT_THAT(succeed({"plugins"}).out, ContainsRegex("fold-batch-norm +pass"));
  EXPECT_THAT(succeed({"plugins", "info", "fold-batch-norm"}).out,
              HasSubstr(std::string(pass["path"])));
  EXPECT_THAT(succeed({"plugins", "load", pass["path"]}).out,
              ContainsRegex("fold-batch-norm +pass"));
  EXPECT_THAT(succeed({"plugins", "--config-keys"}).out, HasSubstr("error.limit"));
  expect_refusal({"plugins", "load", "extra/broken.so"}, 4, {"broken.so"});
  expect_refusal({"plugins", "info", "nothing"}, 2, {"nothing"});
}

TEST_F(Graft, TargetsAreListedWithTheirBackends) {
  EXPECT_THAT(succeed({"targets"}).out, ContainsRegex("\ncpu +cpu, reference +ok"));
  EXPECT_TRUE(succeed({"targets", "--json"}).json().at(0).contains("backends"));
}

}  // namespace
}  // namespace graft::cli
