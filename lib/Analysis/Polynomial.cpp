// Arithmetic on polynomials, and the search for a contradiction among
// inequalities of them.

#include "Analysis/Inequalities.h"
#include "Analysis/IntegerOps.h"

#include "mlir/Analysis/Presburger/Simplex.h"

#include <set>

using namespace mlir;
using namespace mlir::ad;
using llvm::DynamicAPInt;
using Monomial = Polynomial::Monomial;

/// The entries of all tableaux that a prover may fill, and the rows of one.
constexpr size_t maxWork = 1 << 20, maxRows = 96;

Polynomial::Polynomial(int64_t constant) { add({}, DynamicAPInt(constant)); }

Polynomial::Polynomial(Symbol symbol) { add({symbol}, DynamicAPInt(1)); }

void Polynomial::add(const Monomial &monomial, const DynamicAPInt &factor) {
  DynamicAPInt &term = terms[monomial];
  term += factor;
  if (term == 0)
    terms.erase(monomial);
}

Polynomial Polynomial::operator+(const Polynomial &other) const {
  Polynomial sum = *this;
  for (const auto &[monomial, factor] : other.terms)
    sum.add(monomial, factor);
  return sum;
}

Polynomial Polynomial::operator-(const Polynomial &other) const {
  return *this + (other * -1);
}

Polynomial Polynomial::operator*(const Polynomial &other) const {
  Polynomial product;
  for (const auto &[left, leftFactor] : terms)
    for (const auto &[right, rightFactor] : other.terms) {
      Monomial both;
      std::ranges::merge(left, right, std::back_inserter(both), std::less());
      product.add(both, leftFactor * rightFactor);
    }
  return product;
}

Polynomial
Polynomial::replace(function_ref<Polynomial(Symbol)> replacement) const {
  Polynomial sum;
  for (const auto &[monomial, factor] : terms) {
    Polynomial product;
    product.add({}, factor);
    for (Symbol symbol : monomial)
      product = product * replacement(symbol);
    sum = sum + product;
  }
  return sum;
}

Polynomial Polynomial::with(Value value, const Polynomial &replacement) const {
  return replace([&](Symbol symbol) {
    return symbol.getPointer() == value ? replacement : Polynomial(symbol);
  });
}

bool Polynomial::mentions(function_ref<bool(Value)> test) const {
  return llvm::any_of(terms, [&](const auto &term) {
    return llvm::any_of(term.first,
                        [&](Symbol each) { return test(each.getPointer()); });
  });
}

size_t Polynomial::degree() const {
  size_t most = 0;
  for (const auto &[monomial, factor] : terms)
    most = std::max(most, monomial.size());
  return most;
}

/// Adds those products of two facts that have no new products of symbols. The
/// solver knows only that these are numbers.
static void addProducts(Inequalities &rows) {
  std::set<Monomial> products;
  for (const Polynomial &row : rows)
    for (const auto &[monomial, factor] : row.terms)
      if (monomial.size() > 1)
        products.insert(monomial);
  auto isKnown = [&](const auto &term) {
    return term.first.size() < 2 || products.contains(term.first);
  };
  for (size_t i = 0, end = products.empty() ? 0 : rows.size(); i < end; ++i)
    for (size_t j = 0; j < i && rows.size() < maxRows; ++j)
      if (rows[i].degree() == 1 && rows[j].degree() == 1)
        if (Polynomial both = rows[i] * rows[j];
            llvm::all_of(both.terms, isKnown))
          rows.push_back(both);
}

static bool isInfeasible(const Inequalities &rows, size_t &work) {
  std::map<Monomial, unsigned> columns;
  for (const Polynomial &row : rows)
    for (const auto &[monomial, factor] : row.terms)
      if (!monomial.empty())
        columns.try_emplace(monomial, columns.size());
  work += (rows.size() + 4) * (columns.size() + 4);
  presburger::Simplex simplex(columns.size());
  auto add = [&](const Polynomial &row) {
    SmallVector<DynamicAPInt> factors(columns.size() + 1);
    for (const auto &[monomial, factor] : row.terms)
      factors[monomial.empty() ? columns.size() : columns[monomial]] = factor;
    if (!simplex.isEmpty())
      simplex.addInequality(factors);
  };
  llvm::for_each(rows, add);
  for (const auto &[monomial, column] : columns) {
    Value value = monomial.front().getPointer();
    unsigned width = value ? widthOf(value.getType()) : 64;
    if (monomial.size() == 1 && width < 64) {
      add(Polynomial(monomial.front()) - llvm::minIntN(width));
      add(Polynomial(llvm::maxIntN(width)) - Polynomial(monomial.front()));
    }
  }
  return simplex.isEmpty();
}

bool Prover::contradict(const Inequalities &facts) {
  if (work > maxWork)
    return false;
  // The newest facts are the nearest to the question.
  Inequalities rows(ArrayRef(facts).take_back(maxRows / 2));
  if (isInfeasible(rows, work))
    return true;
  size_t given = rows.size();
  addProducts(rows);
  return rows.size() > given && isInfeasible(rows, work);
}

bool Prover::imply(Inequalities facts, const Polynomial &notNegative) {
  if (notNegative.degree() == 0)
    if (notNegative.terms.empty() || notNegative.terms.begin()->second > 0)
      return true;
  facts.push_back(Polynomial(-1) - notNegative);
  return contradict(facts);
}
