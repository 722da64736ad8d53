#include "artifact/cache.hpp"

#include "support/binary.hpp"

namespace graft::host {
namespace {

constexpr std::string_view kProgramSuffix = ".graft";
constexpr std::string_view kDependenciesSuffix = ".needs";

}  // namespace

template <class Read>
auto Cache::read(const std::string& name, const Read& parse) const {
  std::optional<decltype(parse(Constant()))> result;
  try {
    result = parse(folder_.map(name));
  } catch (const Error& error) {
    log_.write(GRAFT_LOG_DEBUG,
               concat("cache miss: ", folder_.path_of(name).string(), ": ", error.what()));
  }
  return result;
}

// A wrong list is harmless, since it is part of the key that it leads to.
std::optional<Dependencies> Cache::find_dependencies(const std::string& request) const {
  return read(concat(request, kDependenciesSuffix), [](const Constant& content) {
    RecordReader record(content.bytes());
    return Dependencies{record.next<Names>(), record.next<std::vector<FileRange>>(),
                        record.next<Names>()};
  });
}

std::optional<Program> Cache::find_program(const std::string& key) const {
  return read(concat(key, kProgramSuffix), read_artifact);
}

void Cache::store(const std::string& request, const Dependencies& dependencies,
                  const std::string& key, const Program& program) const {
  const uint64_t size = artifact_size(program) + (2 * kCacheBlock);
  if (size > folder_.byte_limit())
    return log_.write(GRAFT_LOG_INFO,
                      "the model is larger than cache.limit_mb, so it is not cached");
  RecordWriter record;
  record.add(dependencies.bound_inputs, dependencies.external_data, dependencies.plugins);
  try {
    folder_.make_room(size);
    // The checksum makes up for what a power loss may leave.
    write_artifact(program, folder_.path_of(concat(key, kProgramSuffix)), Purpose::cache_entry);
    write_atomically(folder_.path_of(concat(request, kDependenciesSuffix)), {{record.bytes()}},
                     Purpose::cache_entry);
  } catch (const std::runtime_error& error) {
    log_.write(GRAFT_LOG_NOTICE, concat("the compiled model is not cached: ", error.what()));
  }
}

}  // namespace graft::host
