#include "kernelgen/schedules/common/product.hpp"

namespace graft::kernelgen {
namespace {

// An epilogue that costs more runs in a loop: unrolled over a tile, it would spill and compile
// slowly.
constexpr int64_t kMostUnrolledEpilogue = 8;

// Where a walk is at `count` indices in a row. Counting on spares a division by each open extent.
std::vector<Expr> consecutive_offsets(const Walk& walk, const Expr& first, int64_t count) {
  std::vector<Expr> cells(walk.size());
  Expr rest = first;
  for (size_t level = walk.size(); level-- > 1;) {
    cells[level] = rest % walk[level].extent;
    rest = rest / walk[level].extent;
  }
  cells[0] = rest;
  Expr offset = 0;
  for (size_t level = 0; level < walk.size(); ++level)
    offset = offset + cells[level] * walk[level].stride;
  std::vector<Expr> offsets{offset};
  while (std::ssize(offsets) < count) {
    Expr carry = 1;
    offset = offset + walk.back().stride;
    for (size_t level = walk.size(); level-- > 1;) {
      const Expr wraps = cells[level] + carry >= walk[level].extent;
      cells[level] = select(wraps, 0, cells[level] + carry);
      offset = offset +
               select(wraps, walk[level - 1].stride - walk[level].extent * walk[level].stride, 0);
      carry = select(wraps, 1, 0);
    }
    offsets.push_back(offset);
  }
  return offsets;
}

}  // namespace

Pointer panel_at(KernelWriter& k, const Product& product, const Expr& batch, const Expr& panel) {
  return Place{{{product.batch_axes(), batch}, {{product.batch_rank}, panel}}}.in(k,
                                                                                  product.panels);
}

Expr load_bias(KernelWriter& k, const Product& product, const Expr& batch, const Expr& column,
               int64_t lanes) {
  const Place place{
      {{product.batch_axes(), batch}, {{product.batch_rank}, column}}, product.batch_rank, lanes};
  return splat(promote(place.load(k, *product.bias)), lanes);
}

Place result_at(const Product& product, const Expr& batch, const Expr& row, const Expr& column,
                int64_t lanes) {
  return {
      {{product.batch_axes(), batch}, {product.row_axes(), row}, {{product.column_axis()}, column}},
      product.column_axis(),
      lanes};
}

ProductTile::ProductTile(KernelWriter& k, const Product& product, const Expr& batch,
                         const Span& rows, const Span& columns)
    : k_(k),
      product_(product),
      batch_(batch),
      rows_(rows),
      columns_(columns),
      tile_(k, product.multiplier, {rows.count, columns.count, product.tile.lanes},
            initial_sums()) {}

Tile::Initial ProductTile::initial_sums() const {
  if (!product_.bias || has_late_bias()) return nullptr;
  return [this](int64_t column, int64_t lanes) {
    return load_bias(k_, product_, batch_, columns_.first + column, lanes);
  };
}

void ProductTile::prefetch_results() const {
  for (int64_t row = 0; row < rows_.count; ++row)
    product_.epilogue.prefetch(
        k_, result_at(product_, batch_, rows_[row], columns_.first, columns_.count));
}

std::vector<Pointer> ProductTile::left_rows() const {
  const Pointer left = Place{{{product_.batch_axes(), batch_}}}.in(k_, product_.left);
  const Walk walk = simplified(product_.left.walk(product_.row_axes()));
  const bool is_even = walk.size() == 1 || (!walk.empty() && product_.tile.rows == rows_.count &&
                                            walk.back().extent % rows_.count == 0);
  if (is_even && !rows_.overhung)
    return rows_from(left + offset_at(walk, rows_.first), rows_.count, walk.back().stride);
  std::vector<Pointer> pointers;
  if (rows_.overhung || length(walk).is_fixed()) {
    for (int64_t row = 0; row < rows_.count; ++row)
      pointers.push_back(left + offset_at(walk, rows_[row]));
  } else {
    for (const Expr& offset : consecutive_offsets(walk, rows_.first, rows_.count))
      pointers.push_back(left + offset);
  }
  return pointers;
}

void ProductTile::multiply(const std::optional<Lookahead>& lookahead,
                           const std::optional<Pointer>& panel) {
  tile_.multiply(left_rows(), {panel ? *panel : panel_at(k_, product_, batch_, columns_.number)},
                 product_.depth(), lookahead);
}

void ProductTile::each_vector_of_row(const std::function<void(const Expr&, int64_t)>& body) const {
  const int64_t lanes = product_.tile.lanes;
  if (columns_.overhung) {
    const Expr first = columns_.number * product_.tile.vectors();
    return k_.loop(
        first, at_most(first + product_.tile.vectors(), ceil_div(*columns_.overhung, lanes)),
        [&](const Expr& vector) {
          k_.vector_at(vector, *columns_.overhung, lanes, [&](const Expr& column, int64_t count) {
            body(column - columns_.first, count);
          });
        });
  }
  for (int64_t column = 0; column < columns_.count; column += lanes)
    body(column, std::min(lanes, columns_.count - column));
}

void ProductTile::store(const Sink& sink) const {
  const Epilogue& epilogue = product_.epilogue;
  const auto finish = [&](const Expr& row, const Expr& column, const Expr& sums) {
    const Expr at = columns_.first + column;
    Place place = result_at(product_, batch_, rows_[row], at, sums.lanes());
    const Expr result =
        has_late_bias() ? sums + load_bias(k_, product_, batch_, at, sums.lanes()) : sums;
    k_.when(rows_.holds(row) & k_.owns(rows_, row), [&] {
      if (sink) return sink(rows_[row], column, epilogue.evaluate(k_, place, result));
      place.foreign_lanes = k_.foreign_cells(columns_, column);
      epilogue.store(k_, place, result);
    });
  };
  const bool is_cheap =
      epilogue.cost() <= kMostUnrolledEpilogue || !k_.machine().family().has_own_caches;
  if (is_cheap && !columns_.overhung) return tile_.for_each(finish);

  const int64_t pitch = product_.tile.pitch();
  const Pointer staged = k_.local(product_.multiplier.sum, rows_.count * pitch);
  tile_.for_each([&](int64_t row, int64_t column, const Expr& sums) {
    (staged + row * pitch + column).store(sums);
  });
  k_.loop(rows_.count, [&](const Expr& row) {
    each_vector_of_row([&](const Expr& column, int64_t lanes) {
      finish(row, column, (staged + row * pitch + column).load(lanes));
    });
  });
}

}  // namespace graft::kernelgen
