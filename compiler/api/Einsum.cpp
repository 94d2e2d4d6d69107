// `einsum`, as diagonals, sums and products of two tensors.

#include "compiler/api/Tracing.h"
#include "compiler/trace/Promotion.h"

#include <solder/array_api.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <ranges>

namespace solder {
namespace {

using detail::formulaOf;

/// A letter, or for an axis under an ellipsis its negative position from the ellipsis's end.
using Label = int;
using Labels = std::vector<Label>;

[[noreturn]] void refuse(const std::string &why) { throw Error("einsum: " + why); }

bool has(const Labels &labels, Label label) { return std::ranges::count(labels, label) != 0; }

std::string describe(Label label) {
  return label < 0 ? "an axis under '...'" : trace::quote(std::string(1, char(label)));
}

/// The subscripts of one tensor.
class Subscripts {
public:
  explicit Subscripts(std::string_view text) : text(text) {
    for (std::string_view rest = text; !rest.empty();) {
      if (rest.starts_with("...") && !ellipsis) {
        ellipsis = std::ssize(letters);
        rest.remove_prefix(3);
        continue;
      }
      const auto letter = static_cast<unsigned char>(rest[0]);
      if (letter >= 0x80 || std::isalpha(letter) == 0)
        refuse("the subscripts " + trace::quote(text) + " may hold only letters and one '...'");
      letters.push_back(letter);
      rest.remove_prefix(1);
    }
  }

  /// How many axes of a tensor of this rank lie under the ellipsis.
  int unnamedIn(int rank) const {
    const int unnamed = rank - int(letters.size());
    if (unnamed < 0 || (unnamed > 0 && !ellipsis))
      refuse("the subscripts " + trace::quote(text) + " don't fit an operand of rank " +
             std::to_string(rank));
    return unnamed;
  }

  Labels labels(int unnamed) const {
    Labels all = letters;
    for (Label label = -1; ellipsis && label >= -unnamed; --label)
      all.insert(all.begin() + *ellipsis, label);
    return all;
  }

private:
  std::string_view text;
  Labels letters;
  std::optional<ptrdiff_t> ellipsis;
};

/// A tensor with a label for each axis.
struct Term {
  Tensor tensor;
  Labels labels;

  std::vector<int64_t> axesOf(const Labels &wanted) const {
    std::vector<int64_t> axes;
    for (Label label : wanted)
      axes.push_back(std::ranges::find(labels, label) - labels.begin());
    return axes;
  }
  Tensor arranged(const Labels &order) const {
    return order == labels ? tensor : permute_dims(tensor, axesOf(order));
  }
};

template <typename Test> Labels filter(Labels labels, const Test &test) {
  std::erase_if(labels, std::not_fn(test));
  return labels;
}

Labels join(std::initializer_list<Labels> lists) {
  Labels all;
  for (const Labels &list : lists)
    all.insert(all.end(), list.begin(), list.end());
  return all;
}

/// Leaves one axis of each label. The diagonal of n by n elements is every (n + 1)th of them.
void takeDiagonals(Term &term) {
  for (int second = 1; second < std::ssize(term.labels); ++second) {
    const Label label = term.labels[second];
    const auto first = int(term.axesOf({label})[0]);
    if (first == second)
      continue;
    const int64_t size = term.tensor.size(first), other = term.tensor.size(second);
    if (size != other)
      refuse(describe(label) + " names a diagonal, but its sizes are " + std::to_string(size) +
             " and " + std::to_string(other));
    Shape merged = term.tensor.shape();
    merged[first] = size * size;
    merged.erase(merged.begin() + second);
    const Tensor square = reshape(moveaxis(term.tensor, second, first + 1), merged);
    term.tensor = slice(square, first, 0, {}, size + 1);
    term.labels.erase(term.labels.begin() + second--);
  }
}

class Einsum {
public:
  Einsum(std::string equation, std::vector<Tensor> operands) {
    std::erase(equation, ' ');
    const size_t arrow = equation.find("->");
    const std::string_view inputs = std::string_view(equation).substr(0, arrow);
    if (const size_t count = std::ranges::count(inputs, ',') + 1; count != operands.size())
      refuse(trace::quote(equation) + " is for " + std::to_string(count) + " operand(s), not " +
             std::to_string(operands.size()));
    int mostUnnamed = 0;
    for (size_t start = 0; Tensor &operand : operands) {
      const size_t end = inputs.find(',', start);
      const Subscripts subscripts(inputs.substr(start, end - start));
      const int unnamed = subscripts.unnamedIn(operand.rank());
      mostUnnamed = std::max(mostUnnamed, unnamed);
      if (operand.is_weak())
        numbers.push_back(std::move(operand));
      else
        terms.push_back({std::move(operand), subscripts.labels(unnamed)});
      start = end + 1;
    }
    output = arrow == std::string::npos
                 ? implicitOutput()
                 : Subscripts(std::string_view(equation).substr(arrow + 2)).labels(mostUnnamed);
  }

  Tensor evaluate() {
    std::ranges::for_each(terms, takeDiagonals);
    findSizes();
    checkOutput();
    const DType dtype = commonDType();
    for (Term &term : terms)
      conform(term, dtype);
    for (size_t i = 0; i < terms.size(); ++i)
      sumLoneLabels(i, dtype);
    while (terms.size() > 1) {
      const auto [first, second] = bestPair();
      terms[first] = product(first, second);
      terms.erase(terms.begin() + ptrdiff_t(second));
    }
    if (!terms.empty())
      numbers.push_back(terms[0].arranged(output));
    Tensor result = numbers[0];
    for (const Tensor &factor : numbers | std::views::drop(1))
      result = result * factor;
    return result;
  }

private:
  /// The axes under an ellipsis, then the letters that occur once, in alphabetical order.
  Labels implicitOutput() const {
    std::map<Label, int> counts;
    for (const Term &term : terms)
      for (Label label : term.labels)
        ++counts[label];
    Labels labels;
    for (auto [label, count] : counts)
      if (label < 0 || count == 1)
        labels.push_back(label);
    return labels;
  }

  /// Sizes are compared as formulas, since comparing their values would fix those that vary.
  void findSizes() {
    for (const Term &term : terms) {
      for (int axis = 0; axis < std::ssize(term.labels); ++axis) {
        const Size size = term.tensor.size(axis);
        Size &known = sizes.try_emplace(term.labels[axis], size).first->second;
        const Formula own = formulaOf(size), other = formulaOf(known);
        if (other == 1)
          known = size;
        else if (own != 1 && own != other && own.isConstant() && other.isConstant())
          refuse(describe(term.labels[axis]) + " has the sizes " + other.str() + " and " +
                 own.str() + "; they must match or be 1");
      }
    }
  }

  void checkOutput() const {
    for (Label label : output) {
      if (!sizes.contains(label))
        refuse("the output has " + describe(label) + ", which no operand has");
      if (std::ranges::count(output, label) > 1)
        refuse("the output has " + describe(label) + " twice");
    }
  }

  DType commonDType() const {
    DType common = DType::boolean;
    for (const Term &term : terms) {
      const std::optional<DType> both = trace::promote(common, term.tensor.dtype());
      if (!both)
        refuse("no dtype holds both " + std::string(nameOf(common)) + " and " +
               std::string(nameOf(term.tensor.dtype())) + "; convert one with astype");
      common = *both;
    }
    return common;
  }

  Shape shapeOf(const Labels &labels) const {
    Shape shape;
    for (Label label : labels)
      shape.push_back(sizes.at(label));
    return shape;
  }

  /// Gives a term the dtype and the sizes of the whole.
  void conform(Term &term, DType dtype) const {
    if (term.tensor.dtype() != dtype)
      term.tensor = astype(term.tensor, dtype);
    const Shape shape = shapeOf(term.labels);
    if (!std::ranges::equal(term.tensor.shape(), shape, {}, formulaOf, formulaOf))
      term.tensor = broadcast_to(term.tensor, shape);
  }

  /// Whether the output, or a term other than these two, has the label.
  bool outlives(Label label, size_t first, size_t second) const {
    for (size_t i = 0; i < terms.size(); ++i)
      if (i != first && i != second && has(terms[i].labels, label))
        return true;
    return has(output, label);
  }

  void sumLoneLabels(size_t index, DType dtype) {
    Term &term = terms[index];
    const auto isNeeded = [&](Label label) { return outlives(label, index, index); };
    const Labels lone = filter(term.labels, std::not_fn(isNeeded));
    if (lone.empty())
      return;
    const Tensor total = sum(term.tensor, term.axesOf(lone));
    term = {total.dtype() == dtype ? total : astype(total, dtype), filter(term.labels, isNeeded)};
  }

  /// What becomes of the labels of two terms in their product.
  struct Roles {
    Labels batch, summed, onlyFirst, onlySecond;
    Labels result() const { return join({batch, onlyFirst, onlySecond}); }
  };

  Roles rolesIn(size_t first, size_t second) const {
    Roles roles;
    for (Label label : terms[first].labels)
      (!has(terms[second].labels, label) ? roles.onlyFirst
       : outlives(label, first, second)  ? roles.batch
                                         : roles.summed)
          .push_back(label);
    roles.onlySecond =
        filter(terms[second].labels, [&](Label label) { return !has(terms[first].labels, label); });
    return roles;
  }

  /// By the sizes' present values, since any order is right for other sizes too.
  double elementsOf(const Labels &labels) const {
    double elements = 1;
    for (Label label : labels)
      elements *= double(detail::Access::value(sizes.at(label)));
    return elements;
  }

  /// The pair whose product shrinks the data most. Outer products come last.
  std::pair<size_t, size_t> bestPair() const {
    std::vector<std::tuple<bool, double, size_t, size_t>> choices;
    for (size_t second = 1; second < terms.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        const Roles roles = rolesIn(first, second);
        const double growth = elementsOf(roles.result()) - elementsOf(terms[first].labels) -
                              elementsOf(terms[second].labels);
        choices.emplace_back(roles.batch.empty() && roles.summed.empty(), growth, first, second);
      }
    }
    const auto [isOuter, growth, first, second] = std::ranges::min(choices);
    return {first, second};
  }

  Term product(size_t first, size_t second) const {
    const Roles roles = rolesIn(first, second);
    const Term &a = terms[first], &b = terms[second];
    const Labels result = roles.result();
    if (roles.batch.empty())
      return {tensordot(a.tensor, b.tensor, {a.axesOf(roles.summed), b.axesOf(roles.summed)}),
              result};
    // Each gets the result's axes, with a size of 1 for those that it lacks, and one to sum along.
    Size length = 1;
    for (Label label : roles.summed)
      length = length * sizes.at(label);
    const auto vectorsOf = [&](const Term &term, const Labels &own) {
      Shape shape;
      for (Label label : result)
        shape.push_back(has(term.labels, label) ? sizes.at(label) : Size(1));
      shape.push_back(length);
      return reshape(term.arranged(join({roles.batch, own, roles.summed})), shape);
    };
    return {vecdot(vectorsOf(a, roles.onlyFirst), vectorsOf(b, roles.onlySecond)), result};
  }

  std::vector<Term> terms;
  /// The operands that are numbers. They scale the result, and stay weak.
  std::vector<Tensor> numbers;
  Labels output;
  std::map<Label, Size> sizes;
};

} // namespace

Tensor einsum(const std::string &subscripts, std::vector<Tensor> operands) {
  return Einsum(subscripts, std::move(operands)).evaluate();
}

} // namespace solder
