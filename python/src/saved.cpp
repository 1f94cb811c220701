#include "saved.h"

#include <nanobind/stl/string.h>

#include <unordered_map>

#include "core/fail.h"

namespace roost::python {
namespace {

constexpr int deepest = 500;
constexpr int largest_key = 1000;

class Converter {
 public:
  Converter(nb::handle builder, const std::string& file_name) : builder_(builder), file_name_(file_name) {}

  nb::object convert(const Saved* saved) {
    if (saved == nullptr) return nb::none();
    if (const auto found = made_.find(saved); found != made_.end()) return found->second;
    if (++depth_ > deepest) fail<FormatError>("'{}' is nested more than {} deep", file_name_, deepest);
    nb::object object = std::visit([&](const auto& value) { return make(saved, value); }, saved->value);
    --depth_;
    return made_[saved] = object;
  }

 private:
  template <class Number>
  nb::object make(const Saved* /*saved*/, Number number) {
    return nb::cast(number);
  }
  nb::object make(const Saved* /*saved*/, std::monostate /*nothing*/) { return nb::none(); }
  nb::object make(const Saved* /*saved*/, const LazyTensor& tensor) {
    return builder_.attr("tensor")(nb::cast(tensor, nb::rv_policy::copy));
  }
  nb::object make(const Saved* /*saved*/, const Saved::Bytes& bytes) {
    return nb::bytes(bytes.data.data(), bytes.data.size());
  }

  /// Python 2 wrote bytes as strings too.
  nb::object make(const Saved* /*saved*/, const std::string& text) {
    if (PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "surrogatepass"))
      return nb::steal(decoded);
    PyErr_Clear();
    return nb::bytes(text.data(), text.size());
  }

  nb::object make(const Saved* saved, const Saved::Sequence& sequence) {
    using Kind = Saved::Sequence::Kind;
    nb::list items;
    if (sequence.kind == Kind::List) made_[saved] = items;
    const bool is_set = sequence.kind == Kind::Set || sequence.kind == Kind::FrozenSet;
    for (const Saved* item : sequence.items) items.append(is_set ? key(item) : convert(item));
    switch (sequence.kind) {
      case Kind::List: return items;
      case Kind::Tuple: return nb::tuple(items);
      case Kind::Set: return checked(PySet_New(items.ptr()));
      default: return checked(PyFrozenSet_New(items.ptr()));
    }
  }

  nb::object make(const Saved* saved, const Saved::Dictionary& dictionary) {
    nb::object result = made_[saved] = dictionary.ordered ? checked(PyODict_New()) : nb::dict();
    fill(result, dictionary.pairs);
    if (dictionary.ordered && dictionary.state)
      builder_.attr("set_metadata")(result, convert(dictionary.state));
    return result;
  }

  nb::object make(const Saved* saved, const Saved::Object& object) {
    const nb::object placeholder = made_[saved] = builder_.attr("placeholder")(
        checked(PyUnicode_DecodeUTF8(object.name.data(), std::ssize(object.name), "replace")));
    placeholder.attr("args") = convert(object.arguments);
    placeholder.attr("state") = convert(object.state);
    for (const Saved* item : object.items) placeholder.attr("elements").attr("append")(convert(item));
    fill(placeholder.attr("entries"), object.pairs);
    return builder_.attr("finish")(placeholder);
  }

  void fill(const nb::object& dictionary, const Saved::Pairs& pairs) {
    for (const auto& [name, value] : pairs) {
      const nb::object converted = key(name);
      dictionary[converted] = convert(value);
    }
  }

  /// Python hashes a tuple without regard to its depth or to what it shares.
  nb::object key(const Saved* saved) {
    int budget = largest_key;
    const nb::object converted = convert(saved);
    if (!fits(converted, budget) || PyObject_Hash(converted.ptr()) == -1) {
      PyErr_Clear();
      fail<FormatError>("'{}' is corrupt: a {} in it cannot be a key", file_name_,
                        nb::inst_name(converted).c_str());
    }
    return converted;
  }

  static bool fits(nb::handle object, int& budget) {
    if (--budget < 0) return false;
    if (!PyTuple_Check(object.ptr()) && !PyFrozenSet_Check(object.ptr())) return true;
    for (const nb::handle part : object) {
      if (!fits(part, budget)) return false;
    }
    return true;
  }

  nb::handle builder_;
  const std::string& file_name_;
  std::unordered_map<const Saved*, nb::object> made_;
  int depth_ = 0;
};

}  // namespace

nb::object to_python(const Saved& root, nb::handle builder, const std::string& file_name) {
  return Converter(builder, file_name).convert(&root);
}

}  // namespace roost::python
