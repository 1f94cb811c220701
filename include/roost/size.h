#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace roost {

struct Factor;
using FactorPtr = std::shared_ptr<const Factor>;

/// The values that a symbol may take, inclusive, and the one to tune for.
struct SizeRange {
  int64_t min = 0;
  int64_t opt = 0;
  int64_t max = 0;
};

/// coefficient * factors[0] * factors[1] * ...
struct Monomial {
  int64_t coefficient = 1;
  std::vector<FactorPtr> factors;
};

/// An integer known when a call begins (a size) or inside a kernel's loop (an index): a polynomial in
/// canonical form. `==` compares forms, so it implies equal values but not the reverse.
class Size {
 public:
  Size(int64_t value = 0) : constant_term_(value) {}  // NOLINT(google-explicit-constructor)
  /// Brings the monomials into canonical form.
  Size(int64_t constant_term, std::vector<Monomial> monomials);

  /// Symbol `id` of a graph. Make it through GraphBuilder::symbol.
  static Size symbol(int id, std::string name, SizeRange range);
  /// Index variable `id` of a kernel, in [0, extent).
  static Size index(int id, const Size& extent);

  bool is_constant() const { return monomials_ == nullptr; }
  /// Throws UnsupportedError unless `is_constant()`.
  int64_t constant() const;
  int64_t constant_term() const { return constant_term_; }
  std::span<const Monomial> monomials() const;

  /// Bounds over every value of the symbols and index variables. They hold but may not be tight.
  int64_t lower_bound() const;
  int64_t upper_bound() const;

  /// `symbols` and `indices` are addressed by id.
  int64_t evaluate(std::span<const int64_t> symbols, std::span<const int64_t> indices = {}) const;
  /// Replaces the symbols and index variables for which `replacement` gives something.
  Size substitute(const std::function<std::optional<Size>(const Factor&)>& replacement) const;
  /// Whether `predicate` holds for a factor at any depth.
  bool contains(const std::function<bool(const Factor&)>& predicate) const;
  bool uses_index(int id) const;

  std::strong_ordering operator<=>(const Size& other) const = delete;
  bool operator==(const Size& other) const;

 private:
  int64_t constant_term_ = 0;
  std::shared_ptr<const std::vector<Monomial>> monomials_;
};

struct Factor {
  enum class Kind : uint8_t { Symbol, Index, FloorDiv, Mod, Min, Max };
  Kind kind = Kind::Symbol;
  int id = 0;        ///< Symbol, Index
  std::string name;  ///< Symbol
  Size left;         ///< The extent of an Index, or the first operand
  Size right;
  SizeRange range;  ///< `opt` means something only for a Symbol
};

Size operator+(const Size& a, const Size& b);
Size operator-(const Size& a, const Size& b);
Size operator-(const Size& a);
Size operator*(const Size& a, const Size& b);
/// Division and remainder as in Python. A divisor that turns out to be zero gives zero.
Size floor_div(const Size& a, const Size& b);
Size ceil_div(const Size& a, const Size& b);
Size mod(const Size& a, const Size& b);
Size min(const Size& a, const Size& b);
Size max(const Size& a, const Size& b);

/// a / b, if b divides a as a polynomial.
std::optional<Size> exact_div(const Size& a, const Size& b);
/// True only if a <= b for all values. False means unknown.
bool provably_le(const Size& a, const Size& b);

/// base + stride * index
struct AffineForm {
  Size base;
  Size stride;
};
/// Splits `size` so that neither part uses index variable `id`, if it can be.
std::optional<AffineForm> affine_in(const Size& size, int id);

using Shape = std::vector<Size>;

Size element_count(std::span<const Size> shape);
/// Row-major strides in elements.
std::vector<Size> dense_strides(std::span<const Size> shape);
bool is_static(std::span<const Size> shape);
std::vector<int64_t> evaluate(std::span<const Size> shape, std::span<const int64_t> symbols);

std::string to_string(const Size& size);
std::string to_string(const Shape& shape);

}  // namespace roost
