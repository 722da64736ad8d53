// A simulated accelerator, as a vendor would ship one: a device, a codegen and a runtime.
//
// The host cannot dereference its buffers. A thread of its own does all work, late. It multiplies
// by constant matrices, which it keeps in panels of a tunable width, and between those products it
// keeps tensors column by column.
#include <sys/mman.h>

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <thread>

#include "graft/codegen.hpp"
#include "graft/device.hpp"
#include "graft/runtime.hpp"
#include "graft/tuning.hpp"

namespace {

using namespace graft;

constexpr std::string_view kQueueInterface = "accelerator.queue/1";

class Accelerator {
 public:
  Accelerator() : engine_([this] { work(); }) {}
  Accelerator(const Accelerator&) = delete;
  Accelerator& operator=(const Accelerator&) = delete;
  ~Accelerator() {
    enqueue(nullptr);
    engine_.join();
  }

  const void* find_interface(std::string_view name) const {
    return name == kQueueInterface ? &self_ : nullptr;
  }

  void* allocate(uint64_t length) {
    void* handle = mmap(nullptr, length, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (handle == MAP_FAILED) throw Error(GRAFT_DEVICE_ERROR, "out of device memory");
    const std::lock_guard lock(mutex_);
    memory_[handle].resize(length);
    return handle;
  }
  void release(void* handle) noexcept {
    const std::lock_guard lock(mutex_);
    munmap(handle, memory_[handle].size());
    memory_.erase(handle);
  }

  void upload(void* handle, uint64_t offset, std::span<const std::byte> source) {
    enqueue([=, this] { std::ranges::copy(source, bytes_at(handle, offset)); });
  }
  void download(void* handle, uint64_t offset, std::span<std::byte> target) {
    enqueue([=, this] { std::copy_n(bytes_at(handle, offset), target.size(), target.begin()); });
  }
  void finish(const Context& /*context*/) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this, target = enqueued_] { return done_ >= target; });
  }

  void enqueue(std::function<void()> command) {
    const std::lock_guard lock(mutex_);
    commands_.push_back(std::move(command));
    ++enqueued_;
    changed_.notify_all();
  }

  // For commands alone.
  std::byte* bytes_at(void* handle, uint64_t offset) {
    const std::lock_guard lock(mutex_);
    return memory_.at(handle).data() + offset;
  }

 private:
  void work() {
    std::unique_lock lock(mutex_);
    for (;; ++done_, changed_.notify_all()) {
      changed_.wait(lock, [this] { return !commands_.empty(); });
      const std::function<void()> command = std::move(commands_.front());
      commands_.pop_front();
      if (!command) return;
      lock.unlock();
      // Long enough that a host which does not wait reads too early.
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      command();
      lock.lock();
    }
  }

  Accelerator* self_ = this;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<void*, std::vector<std::byte>> memory_;
  std::deque<std::function<void()>> commands_;
  uint64_t enqueued_ = 0;
  uint64_t done_ = 0;
  std::thread engine_;
};

// Tensors are numbered: the inputs, then each product's result.
struct Product {
  int64_t source, rows, depth, columns;
  int64_t panel, burst;
  int64_t weights;  // Where they start.
  int64_t output;   // Negative if the result stays inside.

  int64_t weight_at(int64_t row, int64_t column) const {
    return weights + (column / panel * panel * depth) + (row * panel) + (column % panel);
  }
  // The simulated time is least for panels of 8 in bursts.
  uint64_t nanoseconds() const { return 200'000 * (1 + std::abs(panel - 8) + (burst ? 0 : 2)); }
};

struct Codegen {
  static constexpr uint64_t kPayloadVersion = 1;

  static std::string fingerprint(const Context& /*context*/) { return "simulated"; }

  static void claim(Offer& offer, const Context& /*context*/) {
    for (const Node node : offer.nodes()) {
      if (node.is("matmul") && node.input_count() == 2 && node.output().dtype() == DType::f32 &&
          !node.input(0).is_constant() && node.input(0).element_count() > 0 &&
          node.input(1).is_constant() && node.input(1).rank() == 2)
        offer.claim({node});
    }
  }

  static void compile(const Graph& graph, PayloadBuilder& payload, const Context& /*context*/) {
    std::vector<Value> tensors = graph.inputs();
    const std::vector<Value> outputs = graph.outputs();
    std::vector<Product> products;
    std::vector<float> weights;
    for (const Node node : graph.nodes()) {
      const Value matrix = node.input(1);
      const Dims knobs = Tuning(payload.tuning())
                             .choose({.name = "product",
                                      .inputs = {node.input(0)},
                                      .outputs = node.outputs(),
                                      .knobs = {Knob::number("panel", 2, {1, 2, 4, 8, 16}),
                                                Knob::flag("burst", false)},
                                      .assess = [](const Dims& tried) -> std::optional<Features> {
                                        if (tried[0] == 1 && tried[1])
                                          return std::nullopt;  // Invalid together.
                                        return Features{static_cast<double>(
                                            tried[0])};  // What may predict the speed.
                                      }});
      const auto output = std::ranges::find(outputs, node.output());
      const Product product{std::ranges::find(tensors, node.input(0)) - tensors.begin(),
                            node.output().element_count() / matrix.dim(1),
                            matrix.dim(0),
                            matrix.dim(1),
                            knobs[0],
                            knobs[1],
                            std::ssize(weights),
                            output == outputs.end() ? -1 : output - outputs.begin()};
      weights.resize(product.weight_at(product.depth - 1, product.columns - 1) + 1);
      for (int64_t i = 0; const float weight : matrix.elements<float>()) {
        weights[product.weight_at(i / product.columns, i % product.columns)] = weight;
        ++i;
      }
      payload.add_section(concat("source ", products.size()),
                          node.sources().empty() ? "" : node.sources()[0]);
      products.push_back(product);
      tensors.push_back(node.output());
    }
    payload.add_array("products", products);
    payload.add_array("weights", weights);
  }
};

class Partition {
 public:
  Partition(const Payload& payload, const Context& /*context*/)
      : device_(**payload.device_interface<Accelerator*>(kQueueInterface)),
        products_(payload.array<Product>("products")),
        weights_(device_.allocate(payload.section("weights").size())) {
    device_.upload(weights_, 0, payload.section("weights"));
    for (size_t i = 0; i < products_.size(); ++i)
      sources_.push_back(payload.text_section(concat("source ", i)));
  }
  Partition(const Partition&) = delete;
  Partition& operator=(const Partition&) = delete;
  ~Partition() { device_.release(weights_); }

  void run(const Run& run, const Context& /*context*/) const {
    device_.enqueue([this, inputs = std::vector(run.inputs().begin(), run.inputs().end()),
                     outputs = std::vector(run.outputs().begin(), run.outputs().end())] {
      compute(inputs, outputs);
    });
  }

  void conclude(const Run& run, const Context& /*context*/) const {
    for (size_t i = 0; i < products_.size() && run.is_profiled(); ++i)
      run.record_kernel({.name = borrow("product"),
                         .sources = borrow(sources_[i]),
                         .duration_ns = products_[i].nanoseconds()});
  }

 private:
  float* floats_of(const graft_tensor& tensor) const {
    return reinterpret_cast<float*>(device_.bytes_at(tensor.data, tensor.byte_offset));
  }

  void compute(const std::vector<graft_tensor>& inputs,
               const std::vector<graft_tensor>& outputs) const {
    const float* weights = floats_of({.data = weights_});
    std::vector<std::vector<float>> results;
    for (const Product& product : products_) {
      const int64_t inner = product.source - std::ssize(inputs);
      const float* source = inner < 0 ? floats_of(inputs[product.source]) : results[inner].data();
      float* output = product.output < 0 ? nullptr : floats_of(outputs[product.output]);
      std::vector<float> result(product.rows * product.columns);
      for (int64_t row = 0; row < product.rows; ++row) {
        for (int64_t column = 0; column < product.columns; ++column) {
          float& sum = result[(column * product.rows) + row];
          for (int64_t k = 0; k < product.depth; ++k)
            sum += source[inner < 0 ? (row * product.depth) + k : (k * product.rows) + row] *
                   weights[product.weight_at(k, column)];
          if (output) output[(row * product.columns) + column] = sum;
        }
      }
      results.push_back(std::move(result));
      std::this_thread::sleep_for(std::chrono::nanoseconds(product.nanoseconds()));
    }
  }

  Accelerator& device_;
  std::span<const Product> products_;
  void* weights_;
  std::vector<std::string_view> sources_;
};

}  // namespace

GRAFT_PLUGIN(R"({
  "name": "accelerator",
  "version": "1.0",
  "provides": [{"kind": "device"}, {"kind": "codegen"}, {"kind": "runtime", "device": "accelerator"}]
})",
             graft::device<Accelerator>("accelerator"), graft::codegen<Codegen>("accelerator"),
             graft::runtime<Partition>("accelerator"))
