// Operators on text, and those that look keys up.
#include <re2/re2.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <codecvt>
#include <locale>
#include <map>
#include <set>
#include <unordered_map>

#include "core/fail.h"
#include "runtime/host_operators.h"

namespace roost {
namespace {

using Data = std::vector<Datum>;
using Strings = std::vector<std::string>;

constexpr std::string_view white_space = " \t\n\v\f\r";

Data each_to_number(const Tensor& x, DType dtype, const std::function<Scalar(int64_t)>& element) {
  std::vector<Scalar> values(x.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  return {Tensor::of(dtype, x.shape(), values)};
}

Data each_to_string(const Tensor& x, const std::function<std::string(int64_t)>& element) {
  Strings values(x.element_count());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = element(i);
  return {Tensor::strings(x.shape(), std::move(values))};
}

Data equal(const HostCall& call) {
  const Tensor a = call.tensor(0);
  const Tensor b = call.tensor(1);
  return each_to_number(a, DType::Bool, [&](int64_t i) { return a.text_at(i) == b.text_at(i); });
}

Data concat(const HostCall& call) {
  const Tensor a = call.tensor(0);
  const Tensor b = call.tensor(1);
  return each_to_string(a, [&](int64_t i) { return std::string(a.text_at(i)).append(b.text_at(i)); });
}

Data match(const HostCall& call) {
  const RE2 pattern(call.text("pattern"), RE2::Quiet);
  if (!pattern.ok())
    fail<FormatError>("the pattern '{}' is not valid: {}", pattern.pattern(), pattern.error());
  const Tensor x = call.tensor(0);
  return each_to_number(x, DType::Bool, [&](int64_t i) { return RE2::FullMatch(x.text_at(i), pattern); });
}

template <class T>
std::optional<T> parse_whole(std::string_view text) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

Data parse(const HostCall& call) {
  const Tensor x = call.tensor(0);
  const DType dtype = call.control.results.at(0).dtype;
  return each_to_number(x, dtype, [&](int64_t i) -> Scalar {
    std::string_view text = x.text_at(i);
    text = text.substr(0, text.find_last_not_of(white_space) + 1);
    text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
    if (text.starts_with('+')) text.remove_prefix(1);
    if (const auto integer = parse_whole<int64_t>(text); integer && !is_float(dtype)) return *integer;
    if (const auto large = parse_whole<uint64_t>(text); large && dtype == DType::UInt64)
      return std::bit_cast<int64_t>(*large);
    if (const auto real = parse_whole<double>(text)) return *real;
    fail<InputError>("expected a number, found '{}'", x.text_at(i));
  });
}

Data format(const HostCall& call) {
  const Tensor x = call.tensor(0);
  return each_to_string(x, [&](int64_t i) -> std::string {
    if (x.dtype() == DType::UInt64) return std::to_string(scalar_as<uint64_t>(x.at(i)));
    if (!is_float(x.dtype())) return std::to_string(scalar_as<int64_t>(x.at(i)));
    const auto value = scalar_as<double>(x.at(i));
    if (std::isnan(value)) return "NaN";
    if (std::isinf(value)) return value < 0 ? "-INF" : "INF";
    // As many digits as ONNX Runtime gives.
    return fmt::format("{:.8g}", value);
  });
}

/// As Python's str.split, where an empty delimiter means any run of white space.
Strings split_one(std::string_view text, std::string_view delimiter, int64_t most_splits) {
  Strings parts;
  while (true) {
    if (delimiter.empty()) text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
    if (delimiter.empty() && text.empty()) return parts;
    size_t end = delimiter.empty() ? text.find_first_of(white_space) : text.find(delimiter);
    if (std::ssize(parts) == most_splits) end = std::string_view::npos;
    parts.emplace_back(text.substr(0, end));
    if (end == std::string_view::npos) return parts;
    text.remove_prefix(end + delimiter.size());
  }
}

Data split(const HostCall& call) {
  const Tensor x = call.tensor(0);
  std::vector<Strings> rows;
  size_t width = 0;
  for (int64_t i = 0; i < x.element_count(); ++i)
    width = std::max(
        width, rows.emplace_back(split_one(x.text_at(i), call.text("delimiter"), call.integer("most_splits")))
                   .size());
  Strings padded(rows.size() * width);
  for (size_t i = 0; i < rows.size(); ++i)
    std::ranges::copy(rows[i], padded.begin() + static_cast<int64_t>(i * width));
  Extents shape = x.shape();
  shape.push_back(static_cast<int64_t>(width));
  return {Tensor::strings(shape, std::move(padded)),
          each_to_number(x, DType::Int64, [&](int64_t i) { return std::ssize(rows[i]); })[0]};
}

std::string with_case(std::string_view text, bool upper) {
  static const std::locale unicode("C.UTF-8");
  std::wstring_convert<std::codecvt_utf8<wchar_t>> utf8;
  std::wstring letters;
  try {
    letters = utf8.from_bytes(text.data(), text.data() + text.size());
  } catch (const std::range_error&) {
    fail<InputError>("expected UTF-8, found '{}'", text);
  }
  for (wchar_t& letter : letters)
    letter = upper ? std::toupper(letter, unicode) : std::tolower(letter, unicode);
  return utf8.to_bytes(letters);
}

Data normalize(const HostCall& call) {
  const Tensor x = call.tensor(0);
  const Tensor listed = call.tensor(1);
  const auto key = [&](std::string_view text) {
    return call.flag("case_sensitive") ? std::string(text) : with_case(text, false);
  };
  std::set<std::string> stop_words;
  for (int64_t i = 0; i < listed.element_count(); ++i) stop_words.insert(key(listed.text_at(i)));
  const std::string& action = call.text("case");
  Strings kept;
  for (int64_t i = 0; i < x.element_count(); ++i) {
    if (!stop_words.contains(key(x.text_at(i))))
      kept.push_back(action == "NONE" ? std::string(x.text_at(i))
                                      : with_case(x.text_at(i), action == "UPPER"));
  }
  if (kept.empty()) kept.emplace_back();
  Extents shape = x.shape();
  shape.at(shape.size() - 1) = std::ssize(kept);
  return {Tensor::strings(shape, std::move(kept))};
}

/// Equal for equal elements. All NaNs are one key, and so are the two zeros.
std::string key_at(const Tensor& x, int64_t position) {
  if (x.dtype() == DType::String) return std::string(x.text_at(position));
  if (!is_float(x.dtype())) return std::to_string(scalar_as<int64_t>(x.at(position)));
  const auto value = scalar_as<double>(x.at(position));
  return std::isnan(value) ? "" : fmt::format("{:a}", value + 0.0);
}

/// For each element, the last position of its key, or else the number of keys.
std::vector<int64_t> find_all(const Tensor& x, const Tensor& keys) {
  std::unordered_map<std::string, int64_t> positions;
  for (int64_t i = 0; i < keys.element_count(); ++i) positions[key_at(keys, i)] = i;
  std::vector<int64_t> found(x.element_count(), keys.element_count());
  for (int64_t i = 0; i < std::ssize(found); ++i) {
    if (const auto entry = positions.find(key_at(x, i)); entry != positions.end()) found[i] = entry->second;
  }
  return found;
}

Data find_keys(const HostCall& call) {
  const Tensor x = call.tensor(0);
  const std::vector<int64_t> found = find_all(x, call.tensor(1));
  return each_to_number(x, DType::Int64, [&](int64_t i) { return found[i]; });
}

/// (tokens, the pool of all n-grams by length, where each length starts in it, each n-gram's column)
Data count_ngrams(const HostCall& call) {
  const Tensor x = call.tensor(0);
  const Tensor pool = call.tensor(1);
  const Tensor starts = call.tensor(2);
  const Tensor columns = call.tensor(3);
  const std::vector<int64_t> pooled = find_all(pool, pool);
  std::map<std::vector<int64_t>, int64_t> grams;
  for (int64_t n = 1, gram = 0; n <= starts.element_count(); ++n) {
    const auto start = scalar_as<int64_t>(starts.at(n - 1));
    const int64_t end = n < starts.element_count() ? scalar_as<int64_t>(starts.at(n)) : std::ssize(pooled);
    if (start < 0 || end > std::ssize(pooled))
      fail<FormatError>("ngram_counts does not fit a pool of {}", pooled.size());
    for (int64_t i = start; i <= end - n; i += n)
      grams[{pooled.begin() + i, pooled.begin() + i + n}] = scalar_as<int64_t>(columns.at(gram++));
  }

  const Extents shape = evaluate(call.control.results.at(0).shape, call.symbols);
  const std::vector<int64_t> tokens = find_all(x, pool);
  const int64_t length = x.shape().at(x.shape().size() - 1);
  const int64_t width = shape.at(shape.size() - 1);
  std::vector<double> counts(Tensor::view(nullptr, DType::Float32, shape).element_count());
  for (int64_t first = 0; first < std::ssize(tokens); ++first) {
    const int64_t room = length - first % length;
    for (int64_t skip = 0; skip <= std::min(call.integer("most_skips"), room); ++skip) {
      std::vector<int64_t> gram;
      for (int64_t offset = 0; offset < room && std::ssize(gram) < call.integer("longest");
           offset += skip + 1) {
        gram.push_back(tokens[first + offset]);
        const bool counts_here =
            std::ssize(gram) >= call.integer("shortest") && (skip == 0 || gram.size() > 1);
        if (const auto found = grams.find(gram); counts_here && found != grams.end())
          ++counts.at(first / length * width + found->second);
      }
    }
  }
  return {Tensor::of(DType::Float32, shape, std::vector<Scalar>(counts.begin(), counts.end()))};
}

constexpr auto operators = std::to_array<HostOperator>({
    {"count_ngrams", count_ngrams},
    {"find_keys", find_keys},
    {"string_concat", concat},
    {"string_equal", equal},
    {"string_format", format},
    {"string_match", match},
    {"string_normalize", normalize},
    {"string_parse", parse},
    {"string_split", split},
});

}  // namespace

std::span<const HostOperator> string_operators() { return operators; }

}  // namespace roost
