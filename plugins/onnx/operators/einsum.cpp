#include "operators/einsum.hpp"

#include "expression/views.hpp"

namespace graft::onnx {
namespace {

// One character for each axis. Those of an ellipsis are numbered from its end, with characters
// below the letters.
using Labels = std::string;

constexpr std::string_view kEllipsis = "...";
constexpr int64_t kLongestEllipsis = 'A' - 1;

bool contains(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

template <class Predicate>
Labels filter(Labels labels, const Predicate& keeps) {
  std::erase_if(labels, [&](char label) { return !keeps(label); });
  return labels;
}

Labels parse_term(std::string_view term, int64_t ellipsis_rank) {
  if (ellipsis_rank > kLongestEllipsis) throw unsupported("an ellipsis has too many axes");
  Labels labels;
  const size_t ellipsis = term.find(kEllipsis);
  for (size_t at = 0; at < term.size(); ++at) {
    if (at == ellipsis) {
      for (int64_t axis = ellipsis_rank; axis > 0; --axis) labels += static_cast<char>(axis);
      at += kEllipsis.size() - 1;
      continue;
    }
    const char letter = term[at];
    require((letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z'), "the term '",
            term, "' is malformed");
    labels += letter;
  }
  return labels;
}

struct Term {
  Tensor tensor;
  Labels labels;

  int64_t axis_of(char label) const { return static_cast<int64_t>(labels.find(label)); }

  Shape shape_of(const Labels& some) const {
    Shape shape;
    for (const char label : some) shape.push_back(tensor.extent(axis_of(label)));
    return shape;
  }

  Tensor arranged(const Labels& order) const {
    Dims permutation;
    for (const char label : order) permutation.push_back(axis_of(label));
    return transpose(tensor, permutation);
  }

  // Replaces two axes with one label by their diagonal.
  void take_diagonals() {
    for (size_t first = 0; first < labels.size();) {
      const size_t second = labels.find(labels[first], first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      const auto axis = static_cast<int64_t>(first);
      tensor = move_axis(tensor, static_cast<int64_t>(second), axis + 1);
      labels.erase(second, 1);
      const Extent size = tensor.extent(axis);
      tensor.builder().require_equal(tensor.extent(axis + 1), size,
                                     "the axes of a diagonal differ in extent");
      const Shape merged = with_extent(without_axes(tensor.shape(), {axis}), axis, size * size);
      Builder& builder = tensor.builder();
      tensor = size.is_number() ? slice(reshape(tensor, merged), axis, 0, size, size.number() + 1)
                                : gather(reshape(tensor, merged),
                                         builder.iota(size) * builder.number(size + 1), axis);
    }
  }

  void sum_all_but(const Labels& kept) {
    Dims axes;
    for (const char label : labels) {
      if (!contains(kept, label)) axes.push_back(axis_of(label));
    }
    tensor = reshape(reduce("sum", tensor, axes), without_axes(tensor.shape(), axes));
    labels = filter(labels, [&](char label) { return contains(kept, label); });
  }

  // Stretches axes of extent 1 to what they are in `other`.
  void broadcast_like(const Term& other) {
    Shape shape = tensor.shape();
    for (const char label : labels) {
      if (!contains(other.labels, label)) continue;
      Extent& extent = shape[axis_of(label)];
      extent = tensor.builder().common(extent, other.shape_of({label})[0]);
    }
    tensor = stretch(tensor, shape);
  }
};

// Matmul takes no narrow integers. Their sums wrap in the same way after one in i32.
Tensor multiply(Tensor a, Tensor b) {
  if (!is_integer(a.dtype()) || bit_width(a.dtype()) >= 32) return matmul(a, b);
  return cast(matmul(cast(a, DType::i32), cast(b, DType::i32)), a.dtype());
}

Term contract(Term a, Term b, const Labels& needed_later) {
  a.sum_all_but(b.labels + needed_later);
  b.sum_all_but(a.labels + needed_later);
  a.broadcast_like(b);
  b.broadcast_like(a);
  const Labels shared = filter(a.labels, [&](char label) { return contains(b.labels, label); });
  const Labels batch = filter(shared, [&](char label) { return contains(needed_later, label); });
  const Labels inner = filter(shared, [&](char label) { return !contains(batch, label); });
  const Labels rows = filter(a.labels, [&](char label) { return !contains(shared, label); });
  const Labels columns = filter(b.labels, [&](char label) { return !contains(shared, label); });

  const auto matrices = [&](const Term& term, const Labels& down, const Labels& across) {
    return reshape(
        term.arranged(batch + down + across),
        term.shape_of(batch) + Shape{product(term.shape_of(down)), product(term.shape_of(across))});
  };
  const Tensor left = matrices(a, rows, inner);
  const Tensor right = matrices(b, inner, columns);
  return {reshape(inner.empty() ? left * right : multiply(left, right),
                  a.shape_of(batch + rows) + b.shape_of(columns)),
          batch + rows + columns};
}

std::vector<Term> parse_operands(std::string_view terms, const Tensors& operands) {
  require(std::ranges::count(terms, ',') + 1 == std::ssize(operands), "the equation does not have ",
          operands.size(), " terms");
  std::vector<Term> parsed;
  for (const Tensor operand : operands) {
    const std::string_view term = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(term.size() + 1, terms.size()));
    const Labels labels = parse_term(term, operand.rank() - std::ssize(parse_term(term, 0)));
    require(std::ssize(labels) == operand.rank(), "the term '", term, "' does not fit the shape ",
            operand.shape());
    parsed.push_back({operand, labels});
  }
  return parsed;
}

// The ellipsis, then in alphabetical order the letters that appear once.
std::string implicit_output(const Labels& all) {
  Labels once = filter(all, [&](char label) {
    return label > kLongestEllipsis && all.find(label) == all.rfind(label);
  });
  std::ranges::sort(once);
  return concat(kEllipsis, once);
}

}  // namespace

Tensor einsum(std::string equation, const Tensors& operands) {
  constexpr size_t kMostOperands = 64;
  if (operands.size() > kMostOperands)
    throw unsupported("more than ", kMostOperands, " operands are not supported");
  std::erase(equation, ' ');
  const size_t arrow = equation.find("->");
  std::vector<Term> terms = parse_operands(std::string_view(equation).substr(0, arrow), operands);

  Labels all;
  for (const Term& term : terms) all += term.labels;
  int64_t ellipsis_rank = 0;
  while (ellipsis_rank < kLongestEllipsis && contains(all, static_cast<char>(ellipsis_rank + 1)))
    ++ellipsis_rank;
  const Labels output =
      parse_term(arrow == std::string::npos ? implicit_output(all) : equation.substr(arrow + 2),
                 ellipsis_rank);
  for (const char label : output) {
    require(contains(all, label) && output.find(label) == output.rfind(label), "the output label '",
            label, "' is repeated or in no input");
  }

  for (Term& term : terms) term.take_diagonals();
  Term result = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed_later = output;
    for (size_t later = i + 1; later < terms.size(); ++later) needed_later += terms[later].labels;
    result = contract(result, terms[i], needed_later);
  }
  result.sum_all_but(output);
  return result.arranged(output);
}

}  // namespace graft::onnx
