#include "check/resizing.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <mutex>
#include <string>

#include "graft/codegen.h"
#include "graft/context.h"
#include "graft/cxx/error.hpp"
#include "graft/importer.h"
#include "graft/instrument.h"
#include "graft/op.h"
#include "graft/pass.h"
#include "graft/runtime.h"

namespace graft::check {
namespace {

size_t page_size() { return sysconf(_SC_PAGESIZE); }
size_t growth_of(Host host) { return host == Host::newer ? 64 : 0; }

struct {
  graft_plugin_entry_fn entry = nullptr;
  std::string name;
  Host host = Host::oldest;
  std::atomic<const graft_host*> services;
} wrapped;

// A plugin may keep the host's tables for the life of the process.
template <class Table>
const Table* resized_table(const Table& table) {
  static std::mutex mutex;
  static std::map<Host, Resized> tables;
  const std::lock_guard lock(mutex);
  return tables.try_emplace(wrapped.host, table, wrapped.host).first->second.template as<Table>();
}

const void* find_resized(graft_str name) {
  const void* table = wrapped.services.load()->find_interface(name);
  if (view(name) == GRAFT_GRAPH_INTERFACE)
    return resized_table(*static_cast<const graft_graph_api*>(table));
  if (view(name) == GRAFT_CONTEXT_INTERFACE)
    return resized_table(*static_cast<const graft_context_api*>(table));
  return table;
}

// An argument as the plugin gets it, for the length of one call.
template <class Argument>
struct Lent {
  Argument get() const { return argument; }
  Argument argument;
};

template <class Struct, class... Choices>
concept OneOf = (std::same_as<Struct, Choices> || ...);

template <OneOf<graft_payload, graft_pass_event, graft_node_spec> Struct>
struct Lent<const Struct*> {
  explicit Lent(const Struct* given) : copy(*given, wrapped.host) {}
  const Struct* get() const { return copy.as<Struct>(); }
  Resized copy;
};

// The host knows these by their addresses, so they grow where they are.
template <class Struct>
  requires OneOf<Struct, const graft_call, graft_offer, graft_payload_builder, const graft_run,
                 graft_import>
struct Lent<Struct*> {
  explicit Lent(Struct* given)
      : place(const_cast<std::remove_const_t<Struct>*>(given)), saved(*given) {
    place->size += growth_of(wrapped.host);
    if constexpr (std::same_as<Struct, const graft_call>) {
      graft_host services = *(wrapped.services = given->host);
      services.find_interface = find_resized;
      place->host = resized_table(services);
    }
  }
  Lent(const Lent&) = delete;
  Lent& operator=(const Lent&) = delete;
  ~Lent() { *place = saved; }
  Struct* get() const { return place; }

  std::remove_const_t<Struct>* place;
  Struct saved;
};

template <class Table>
Table original;

template <class Table, auto Member, class... Arguments>
graft_code forward(Arguments... arguments) {
  return (original<Table>.*Member)(Lent<Arguments>(arguments).get()...);
}

template <class Table, auto... Members>
const void* wrap(const void* given) {
  static Table table;
  if (table.size != 0) return &table;
  const auto* own = static_cast<const Table*>(given);
  std::memcpy(&original<Table>, own, std::min<size_t>(own->size, sizeof table));
  table = original<Table>;
  table.size = sizeof table;
  ((table.*Members ? void(table.*Members = forward<Table, Members>) : void()), ...);
  return &table;
}

const void* find_wrapped(graft_str interface, graft_str name) {
  const void* table = wrapped.entry(interface, name);
  if (!table || view(name) != wrapped.name) return table;
  using Codegen = graft_codegen;
  using Runtime = graft_runtime;
  using Instrument = graft_instrument;
  const std::map<std::string_view, const void* (*)(const void*)> wrappers{
      {GRAFT_PASS_INTERFACE, wrap<graft_pass, &graft_pass::run>},
      {GRAFT_OP_INTERFACE, wrap<graft_op, &graft_op::expand>},
      {GRAFT_IMPORTER_INTERFACE, wrap<graft_importer, &graft_importer::read>},
      {GRAFT_CODEGEN_INTERFACE, wrap<Codegen, &Codegen::create, &Codegen::fingerprint,
                                     &Codegen::claim, &Codegen::compile, &Codegen::finish>},
      {GRAFT_RUNTIME_INTERFACE, wrap<Runtime, &Runtime::probe, &Runtime::load,
                                     &Runtime::create_state, &Runtime::run, &Runtime::conclude>},
      {GRAFT_INSTRUMENT_INTERFACE,
       wrap<Instrument, &Instrument::enter, &Instrument::exit, &Instrument::should_run,
            &Instrument::before_pass, &Instrument::after_pass>}};
  const auto wrapper = wrappers.find(view(interface));
  return wrapper == wrappers.end() ? table : wrapper->second(table);
}

}  // namespace

Resized::Resized(const void* original, size_t size, Host host)
    : pages_(static_cast<std::byte*>(mmap(nullptr, 2 * page_size(), PROT_READ | PROT_WRITE,
                                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0))) {
  if (pages_ == MAP_FAILED) throw std::bad_alloc();
  std::fill_n(pages_, page_size(), std::byte{0xa5});
  mprotect(pages_ + page_size(), page_size(), PROT_NONE);
  const uint64_t stated = size + growth_of(host);
  start_ = pages_ + page_size() - stated;
  std::memcpy(start_, original, size);
  std::memcpy(start_, &stated, sizeof stated);
}

Resized::~Resized() { munmap(pages_, 2 * page_size()); }

graft_plugin_entry_fn resizing_entry(graft_plugin_entry_fn entry, graft_str name, Host host) {
  wrapped.entry = entry;
  wrapped.name = view(name);
  wrapped.host = host;
  return find_wrapped;
}

}  // namespace graft::check
