#include "clml/runtime/library.hpp"

#include "clml/loader.hpp"
#include "opencl/api/fork.hpp"

namespace graft::clml {
namespace {

graft_clml_shape shape_of(const Dims& dims) { return {dims.data(), dims.size()}; }

// It borrows from all that it is made of.
class Description {
 public:
  Description(const Network& network, std::span<const std::byte> constants, const Operator& op,
              const std::vector<Placed>& inputs, const Placed& output,
              const graft_clml_description* producer) {
    for (const Placed& input : inputs) {
      shapes_.push_back(shape_of(input.dims));
      strides_.push_back(input.strides.data());
    }
    for (const auto& [name, numbers] : op.attributes)
      attributes_.push_back({borrow(name), numbers.data(), numbers.size()});
    for (const auto& [name, id] : op.parameters) {
      const Tensor& tensor = network.tensors[id];
      parameters_.push_back(
          {borrow(name), shape_of(tensor.shape),
           reinterpret_cast<const float*>(constants.data() + tensor.offset.value())});
    }
    whole_ = {sizeof whole_,         borrow(op.type),    shapes_.data(),        shapes_.size(),
              shape_of(output.dims), attributes_.data(), attributes_.size(),    parameters_.data(),
              parameters_.size(),    strides_.data(),    output.strides.data(), producer};
  }
  Description(const Description&) = delete;
  Description& operator=(const Description&) = delete;

  const graft_clml_description* get() const { return &whole_; }

 private:
  std::vector<graft_clml_shape> shapes_;
  std::vector<const int64_t*> strides_;
  std::vector<graft_clml_attribute> attributes_;
  std::vector<graft_clml_parameter> parameters_;
  graft_clml_description whole_{};
};

Error failure(graft_code code, const Operator& op, const std::string& cause) {
  return {code, concat(op.type, op.sources.empty() ? "" : concat(" for '", op.sources, "'"), ": ",
                       cause)};
}

}  // namespace

std::shared_ptr<Library> Library::open(const Device& device, const Context& context) {
  const auto* queue = device.find_interface<graft_opencl_queue>(GRAFT_OPENCL_QUEUE_INTERFACE);
  if (!queue) throw unsupported("the device does not offer " GRAFT_OPENCL_QUEUE_INTERFACE);
  opencl::enter_driver();
  const graft_clml_library table = load_library(context);

  // An instance ends with its last partition, and so before its queue's address can be used again.
  static std::mutex mutex;
  static std::map<std::pair<const char*, const void*>, std::weak_ptr<Library>> instances;
  const std::lock_guard lock(mutex);
  std::shared_ptr<Library> library = instances[{table.operator_types, queue}].lock();
  if (library) return library;
  std::erase_if(instances, [](const auto& entry) { return entry.second.expired(); });
  library = std::make_shared<Library>(table, queue, context);
  instances[{table.operator_types, queue}] = library;
  return library;
}

Library::Library(const graft_clml_library& table, const graft_opencl_queue* queue,
                 const Context& context)
    : table_(table), queue_(queue) {
  std::string cause;
  if (const graft_code code = table.open(context.call(), queue, &instance_, writer_to(cause)))
    throw Error(code, concat("cannot open the operator library: ", cause));
}

Library::~Library() {
  if (!opencl::is_driver_inherited()) table_.close(instance_);
}

Library::Created Library::create(const Network& network, const LibraryCall& call,
                                 std::span<const std::byte> constants, const Context& context) {
  const Operator& op = call.op;
  if (!lists_type(table_.operator_types, op.type)) {
    throw unsupported("the model needs the operator ", op.type, ", which the library '",
                      library_path(context), "' lacks; compile it again with that library");
  }
  // Of the image between a producer and its window.
  const std::vector<Placed> between(
      op.producer ? 1 : 0,
      {op.producer ? Strided::rows(network.tensors[op.producer->output].shape, 1) : Strided()});
  std::optional<Description> producer;
  if (op.producer)
    producer.emplace(network, constants, *op.producer, call.inputs, between[0], nullptr);
  const Description description(network, constants, op, op.producer ? between : call.inputs,
                                call.output, producer ? producer->get() : nullptr);

  void* handle = nullptr;
  uint64_t scratch_bytes = 0;
  std::string cause;
  std::unique_lock lock(mutex_);
  const graft_code code = table_.create_operator(instance_, context.call(), description.get(),
                                                 &handle, &scratch_bytes, writer_to(cause));
  lock.unlock();
  if (code != GRAFT_OK) throw failure(code, op, cause);
  const auto destroy = [this](void* created) {
    if (opencl::is_driver_inherited()) return;
    const std::lock_guard held(mutex_);
    table_.destroy_operator(created);
  };
  return {{handle, destroy}, scratch_bytes};
}

void Library::enqueue(const Operator& op, const Created& created,
                      const graft_clml_operands& operands) {
  std::string cause;
  const std::lock_guard lock(mutex_);
  if (const graft_code code = table_.enqueue(created.handle.get(), &operands, writer_to(cause)))
    throw failure(code, op, cause);
}

}  // namespace graft::clml
