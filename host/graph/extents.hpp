// Symbolic extents, interned in a normal form so that equal expressions have equal handles.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "graft/cxx/extent.hpp"
#include "graph/type.hpp"

namespace graft::host {

// Numbers, or for `substitute` any extents.
using SymbolValues = std::map<std::string, int64_t, std::less<>>;
using SymbolRanges = std::map<std::string, Bounds, std::less<>>;

// A table only grows, and any thread may use it, so copies and parts of a graph share theirs.
class ExtentTable {
 public:
  ExtentTable();
  ExtentTable(const ExtentTable&) = delete;
  ExtentTable& operator=(const ExtentTable&) = delete;
  ~ExtentTable();

  // The symbol of that name, declared with these bounds if it is new.
  graft_extent symbol(std::string_view name, Bounds bounds);

  // A symbol that is new, named like "stem_3".
  graft_extent fresh_symbol(std::string_view stem, Bounds bounds);

  // These throw on overflow, a division by what may be zero, or a result that is a negative number.
  graft_extent combine(graft_extent_kind kind, graft_extent left, graft_extent right);
  // extent * factor + offset, where the last two are numbers of either sign.
  graft_extent affine(graft_extent extent, int64_t factor, int64_t offset);
  // Puts extents in the place of the symbols that `values` names. Throws if one is out of range.
  graft_extent substitute(graft_extent extent, const SymbolValues& values);

  // The symbol's name lives as long as the table.
  graft_extent_info describe(graft_extent extent);
  Bounds bounds(graft_extent extent) const;
  graft_extent product(const Extents& extents);
  // Empty for an extent that is no symbol.
  std::string_view name_of(graft_extent extent) const;
  // The symbols that the extent is made of.
  std::vector<graft_extent> symbols_in(graft_extent extent) const;
  // Whether a <= b is false for every value of the symbols, as far as their bounds tell.
  bool always_exceeds(graft_extent a, graft_extent b) const;

  // Whether a <= b is true for all of them.
  bool never_exceeds(graft_extent a, graft_extent b) const;

  // As in the text form: "2 * seq + 1", "[batch, 3]", "f32[batch, 3]".
  std::string to_text(graft_extent extent) const;
  std::string to_text(const Extents& extents) const;
  std::string to_text(const Type& type) const;

 private:
  class Algebra;
  std::unique_ptr<Algebra> algebra_;
};

}  // namespace graft::host
