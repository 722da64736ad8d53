#include "loader/identity.hpp"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "graft/cxx/text.hpp"
#include "loader/elf.hpp"
#include "support/binary.hpp"

namespace graft::host {
namespace {

std::vector<const link_map*> libraries_linked_by(const link_map& library) {
  Elf64_Addr names = 0;
  std::vector<Elf64_Xword> offsets;
  for (const Elf64_Dyn* entry = library.l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) names = entry->d_un.d_ptr;
    if (entry->d_tag == DT_NEEDED) offsets.push_back(entry->d_un.d_val);
  }
  if (names < library.l_addr) names += library.l_addr;  // A read-only table is not relocated.
  std::vector<const link_map*> linked;
  for (const Elf64_Xword offset : offsets) {
    // The loader remembers each name that a library was asked for by.
    void* handle = dlopen(reinterpret_cast<const char*>(names + offset), RTLD_LAZY | RTLD_NOLOAD);
    if (link_map* found = nullptr; handle && dlinfo(handle, RTLD_DI_LINKMAP, &found) == 0)
      linked.push_back(found);
  }
  return linked;
}

// The linker's, or else a hash of the file.
std::string build_id_of(const link_map& library) {
  struct Search {
    Elf64_Addr base;
    std::vector<Bytes> notes;
  } search{library.l_addr, {}};
  dl_iterate_phdr(
      [](dl_phdr_info* loaded, size_t, void* data) {
        auto& [base, notes] = *static_cast<Search*>(data);
        for (const Elf64_Phdr& segment : std::span(loaded->dlpi_phdr, loaded->dlpi_phnum)) {
          if (loaded->dlpi_addr == base && segment.p_type == PT_NOTE)
            notes.emplace_back(reinterpret_cast<const std::byte*>(base + segment.p_vaddr),
                               segment.p_memsz);
        }
        return 0;
      },
      &search);
  for (const Bytes notes : search.notes) {
    if (std::string found = find_build_id(notes); !found.empty()) return found;
  }
  const char* path = library.l_name[0] ? library.l_name : "/proc/self/exe";
  return digest(InputFile(path).content(Access::map).bytes());
}

}  // namespace

std::string identity_of_code(const void* address) {
  static std::mutex mutex;
  static auto& build_ids = *new std::map<const link_map*, std::string>;  // None is ever unloaded.
  Dl_info symbol{};
  link_map* own = nullptr;
  if (!dladdr1(address, &symbol, reinterpret_cast<void**>(&own), RTLD_DL_LINKMAP))
    throw internal_error("the dynamic loader does not know the code");

  const std::lock_guard lock(mutex);
  std::vector<const link_map*> libraries{own};
  std::string identity;
  for (size_t next = 0; next < libraries.size(); ++next) {
    std::string& build_id = build_ids[libraries[next]];
    if (build_id.empty()) build_id = build_id_of(*libraries[next]);
    identity += build_id;
    for (const link_map* linked : libraries_linked_by(*libraries[next])) {
      if (std::ranges::count(libraries, linked) == 0) libraries.push_back(linked);
    }
  }
  return digest(bytes_of(identity));
}

}  // namespace graft::host
