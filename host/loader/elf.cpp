#include "loader/elf.hpp"

#include <elf.h>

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

bool defines(Bytes symbols, Bytes names, std::string_view name) {
  for (size_t at = 0; at + sizeof(Elf64_Sym) <= symbols.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = read_at<Elf64_Sym>(symbols, at);
    if (symbol.st_shndx != SHN_UNDEF && text_at(names, symbol.st_name) == name) return true;
  }
  return false;
}

std::string read_build_id(Bytes note) {
  const auto header = read_at<Elf64_Nhdr>(note, 0);
  const uint64_t padded_name_size = (uint64_t{header.n_namesz} + 3) / 4 * 4;
  return to_hex(part_of(note, sizeof header + padded_name_size, header.n_descsz));
}

}  // namespace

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
      facts.build_id = read_build_id(sections.content(index));
    } else if (name == ".dynsym") {
      facts.exports_entry = defines(sections.content(index), sections.content(section.sh_link),
                                    GRAFT_PLUGIN_ENTRY_SYMBOL);
    }
  }
  if (facts.build_id.empty()) facts.build_id = digest(file);
  return facts;
}

}  // namespace graft::host
