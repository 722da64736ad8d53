// `graft run`.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands.hpp"
#include "console.hpp"
#include "expectations.hpp"
#include "files/labels.hpp"
#include "inference.hpp"
#include "inputs.hpp"

namespace graft::cli {
namespace {

constexpr int64_t kElementsShown = 6;
constexpr int64_t kDefaultTop = 5;

std::string describe_range(const Tensor& array) {
  int64_t lowest = -1;
  int64_t highest = -1;
  int64_t nan_count = 0;
  long double sum = 0;
  for (int64_t i = 0; i < array.size(); ++i) {
    const auto value = array.at<long double>(i);
    if (std::isnan(value)) {
      ++nan_count;
      continue;
    }
    if (lowest < 0 || value < array.at<long double>(lowest)) lowest = i;
    if (highest < 0 || value > array.at<long double>(highest)) highest = i;
    sum += value;
  }
  if (lowest < 0) return "all NaN";
  return concat("min ", format_element(array, lowest), ", max ", format_element(array, highest),
                ", mean ",
                static_cast<float>(sum / static_cast<long double>(array.size() - nan_count)),
                nan_count > 0 ? concat(", ", nan_count, " NaN") : "");
}

std::string summarize(const std::string& name, const Tensor& array) {
  std::vector<std::string> first(std::min(array.size(), kElementsShown));
  for (int64_t i = 0; i < std::ssize(first); ++i) first[i] = format_element(array, i);
  const bool is_whole = array.size() <= kElementsShown;
  if (!is_whole) first.emplace_back("...");
  return concat(printable(name), ": ", array.type_text(), " = ", first,
                is_whole ? "" : "\n  " + describe_range(array), '\n');
}

// Classes lie along the last axis, apart from trailing axes of 1 as in [1, 1000, 1, 1].
int64_t class_count(std::span<const Tensor> outputs) {
  if (outputs.empty() || outputs.front().size() == 0) {
    throw usage_error("--top needs an output that is not empty");
  }
  const Dims& shape = outputs.front().dims;
  // The first axis of several is the batch, even if each of its rows has a single score.
  const auto end = shape.rend() - (shape.size() > 1 ? 1 : 0);
  const auto axis = std::find_if(shape.rbegin(), end, [](int64_t extent) { return extent != 1; });
  return axis == end ? 1 : *axis;
}

std::string rank_classes(const Tensor& scores, int64_t classes, int64_t top,
                         const std::vector<std::string>& labels) {
  top = std::min(top, classes);
  const int64_t rows = scores.size() / classes;
  Table table("lrll");
  std::vector<int64_t> order(classes);
  for (int64_t row = 0; row < rows; ++row) {
    // NaN comes first, as in the op top_k, so that it is not overlooked. Ties go to the lower
    // class.
    const auto key = [&](int64_t index) {
      const auto score = scores.at<long double>((row * classes) + index);
      return std::tuple(!std::isnan(score), std::isnan(score) ? 0 : -score, index);
    };
    std::iota(order.begin(), order.end(), 0);
    std::ranges::partial_sort(order, order.begin() + top, {}, key);
    for (int64_t place = 0; place < top; ++place) {
      const int64_t index = order[place];
      table.add({rows > 1 ? concat("row ", row) : "", concat(index),
                 labels.empty() ? "" : labels[index],
                 format_element(scores, (row * classes) + index)});
    }
  }
  return table.text();
}

std::string output_name(size_t index) { return concat("output_", index, ".npy"); }

// They are not ours to delete: the command may even have read them.
void warn_of_stale_outputs(const std::filesystem::path& folder, size_t output_count) {
  std::error_code unreadable;
  size_t end = output_count;
  while (std::filesystem::exists(folder / output_name(end), unreadable)) ++end;
  if (end == output_count) return;
  log(GRAFT_LOG_WARNING,
      concat((folder / output_name(output_count)).string(),
             end - output_count == 1 ? " is" : concat(" to ", output_name(end - 1), " are"),
             " left from an earlier run; this one has ", output_count,
             output_count == 1 ? " output" : " outputs"));
}

void stage_outputs(StagedFiles& files, const std::filesystem::path& folder,
                   std::span<const Tensor> outputs) {
  files.add_folder(folder);
  for (size_t i = 0; i < outputs.size(); ++i)
    stage_array(files, folder / output_name(i), outputs[i]);
}

}  // namespace

void run_model(Job& job) {
  const Options& options = job.options();
  const std::string& labels_file = options.labels_file;
  const embed::Source source = job.open();
  const std::string labels_text =
      labels_file.empty() ? "" : about(labels_file, [&] { return read_file(labels_file); });
  const Expectations expectations(job, source);
  Inputs inputs = read_inputs(job, source);
  const embed::Model model = job.compile(source, inputs);
  require_all_inputs(model, inputs);  // Only now, since a fault in the model matters more.

  Inference inference(job, model, std::move(inputs));
  inference.run();
  const std::span<const Tensor> outputs =
      std::span(inference.outputs()).first(model.outputs().size() - expectations.added_outputs());

  const bool ranks = options.top || !labels_file.empty();
  const int64_t classes = ranks ? class_count(outputs) : 0;
  std::vector<std::string> labels;
  if (!labels_file.empty())
    about(labels_file, [&] { labels = parse_labels(labels_text, classes); });
  for (size_t i = 0; i < outputs.size() && !options.output_dir.empty(); ++i)
    expectations.protect(std::filesystem::path(options.output_dir) / output_name(i));
  job.write_files([&](StagedFiles& files) {
    if (!options.output_dir.empty()) stage_outputs(files, options.output_dir, outputs);
  });
  if (!options.output_dir.empty()) warn_of_stale_outputs(options.output_dir, outputs.size());

  if (ranks) {
    print(rank_classes(outputs.front(), classes, options.top.value_or(kDefaultTop), labels));
  } else if (options.output_dir.empty() && options.expected.empty()) {
    for (size_t i = 0; i < outputs.size(); ++i)
      print(summarize(model.outputs()[i].name, outputs[i]));
  }
  expectations.check(model, inference.outputs());
}

}  // namespace graft::cli
