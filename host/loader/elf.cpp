#include "loader/elf.hpp"

#include <elf.h>

#include <algorithm>
#include <cstring>

#include "graft/plugin.h"
#include "support/binary.hpp"

namespace graft::host {
namespace {

#if defined(__x86_64__)
constexpr Elf64_Half kThisMachine = EM_X86_64;
#elif defined(__aarch64__)
constexpr Elf64_Half kThisMachine = EM_AARCH64;
#else
#error "Name this architecture's ELF machine here."
#endif

Bytes part_of(Bytes whole, uint64_t offset, uint64_t length) {
  if (offset > whole.size() || length > whole.size() - offset)
    throw invalid_input("the library is cut short or damaged");
  return whole.subspan(offset, length);
}

template <class Record>
Record read_at(Bytes whole, uint64_t offset) {
  Record record;
  std::memcpy(&record, part_of(whole, offset, sizeof record).data(), sizeof record);
  return record;
}

std::string_view text_at(Bytes table, uint64_t offset) {
  const std::string_view rest = as_text(part_of(table, offset, table.size() - offset));
  return rest.substr(0, rest.find('\0'));
}

class Sections {
 public:
  Sections(Bytes file, const Elf64_Ehdr& header)
      : file_(file), table_(part_of(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr))) {}

  size_t count() const { return table_.size() / sizeof(Elf64_Shdr); }
  Elf64_Shdr header(uint64_t index) const {
    return read_at<Elf64_Shdr>(table_, index * sizeof(Elf64_Shdr));
  }
  Bytes content(uint64_t index) const {
    const Elf64_Shdr section = header(index);
    return part_of(file_, section.sh_offset, section.sh_size);
  }

 private:
  Bytes file_;
  Bytes table_;
};

// For a section of records whose names stand in the section that it links to.
template <class Record, class Visit>
void for_each_record(const Sections& sections, size_t index, const Visit& visit) {
  const Bytes records = sections.content(index);
  const Bytes names = sections.content(sections.header(index).sh_link);
  for (size_t at = 0; at + sizeof(Record) <= records.size(); at += sizeof(Record))
    visit(read_at<Record>(records, at), names);
}

}  // namespace

std::string find_build_id(Bytes notes) {
  const auto padded = [](uint64_t size) { return (size + 3) / 4 * 4; };
  for (uint64_t at = 0; at + sizeof(Elf64_Nhdr) <= notes.size();) {
    const auto header = read_at<Elf64_Nhdr>(notes, at);
    const uint64_t content = at + sizeof header + padded(header.n_namesz);
    if (header.n_type == NT_GNU_BUILD_ID && text_at(notes, at + sizeof header) == ELF_NOTE_GNU)
      return to_hex(part_of(notes, content, header.n_descsz));
    at = content + padded(header.n_descsz);
  }
  return "";
}

LibraryFacts inspect_library(Bytes file) {
  if (!as_text(file).starts_with(ELFMAG)) throw invalid_input("it is not a shared library");
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_ident[EI_DATA] != ELFDATA2LSB ||
      header.e_machine != kThisMachine) {
    throw unsupported("it was built for another processor architecture");
  }
  if (header.e_type != ET_DYN)
    throw invalid_input("it is not a shared library; link it with -shared");

  LibraryFacts facts;
  const Sections sections(file, header);
  for (size_t index = 0; index < sections.count(); ++index) {
    const Elf64_Shdr section = sections.header(index);
    const std::string_view name = text_at(sections.content(header.e_shstrndx), section.sh_name);
    if (name == GRAFT_MANIFEST_SECTION) {
      facts.manifest = text_at(sections.content(index), 0);
    } else if (name == ".note.gnu.build-id") {
      facts.build_id = find_build_id(sections.content(index));
    } else if (section.sh_type == SHT_DYNSYM) {
      for_each_record<Elf64_Sym>(sections, index, [&](const Elf64_Sym& symbol, Bytes names) {
        if (symbol.st_shndx != SHN_UNDEF && ELF64_ST_BIND(symbol.st_info) != STB_LOCAL)
          facts.exports.emplace_back(text_at(names, symbol.st_name));
      });
    } else if (section.sh_type == SHT_DYNAMIC) {
      for_each_record<Elf64_Dyn>(sections, index, [&](const Elf64_Dyn& entry, Bytes names) {
        if (entry.d_tag == DT_NEEDED) facts.needs.emplace_back(text_at(names, entry.d_un.d_val));
      });
    }
  }
  if (facts.build_id.empty()) facts.build_id = digest(file);
  return facts;
}

}  // namespace graft::host
