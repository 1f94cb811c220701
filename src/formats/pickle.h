#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "formats/pickle_input.h"
#include "roost/checkpoint.h"

namespace roost::formats {

/// Reads Python's binary pickles into plain values. It imports and calls nothing: a call becomes a
/// Saved::Object, unless it makes one of Python's own containers or a subclass gives it a meaning.
class Unpickler {
 public:
  Unpickler(PickleInput& input, std::deque<Saved>& values) : input_(input), values_(values) {}
  virtual ~Unpickler() = default;

  /// The next pickle of the input.
  const Saved& load();

 protected:
  virtual Saved* persistent(const Saved& id) = 0;
  /// Null if the name means nothing.
  virtual Saved* rebuild(const std::string& name, const Saved::Items& arguments) = 0;

  Saved* call(const Saved& callable, const Saved& arguments);
  Saved* add(Saved value);
  /// Counts memory against the limit for the structure.
  void charge(size_t bytes);

  /// `role` says what the value is for.
  template <class T>
  const T& expect(const Saved* value, std::string_view role) const {
    if (!value || !value->as<T>()) input_.corrupt(fmt::format("{} is missing or of the wrong type", role));
    return *value->as<T>();
  }

  PickleInput& input_;

 private:
  bool push_constant(uint8_t opcode);
  bool build_container(uint8_t opcode);
  bool build_object(uint8_t opcode);
  bool rearrange(uint8_t opcode);

  void push(Saved value) { stack_.push_back(add(std::move(value))); }
  Saved* top() const;
  Saved* pop();
  Saved::Items pop(size_t count);
  Saved::Items pop_to_mark();
  void push_global(std::string module, const std::string& name);
  void append(const Saved::Items& items);
  void set_items(const Saved::Items& items);
  Saved* builtin(const std::string& name, const Saved::Items& arguments);

  std::deque<Saved>& values_;
  std::vector<Saved*> stack_;
  std::vector<size_t> marks_;
  std::unordered_map<uint64_t, Saved*> memo_;
  size_t charged_ = 0;
};

}  // namespace roost::formats
