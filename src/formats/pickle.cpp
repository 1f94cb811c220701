#include "formats/pickle.h"

#include <bit>
#include <charconv>

#include "core/overloaded.h"

namespace roost::formats {
namespace {

using Kind = Saved::Sequence::Kind;

constexpr int newest_protocol = 5;

/// The opcodes of protocols 1 to 5, by the names that Python's `pickletools` has for them.
enum Opcode : uint8_t {
  Mark = '(',
  EmptyTuple = ')',
  Stop = '.',
  Pop = '0',
  PopMark = '1',
  Dup = '2',
  BinBytes = 'B',
  ShortBinBytes = 'C',
  BinFloat = 'G',
  Int = 'I',
  BinInt = 'J',
  BinInt1 = 'K',
  Long = 'L',
  BinInt2 = 'M',
  None = 'N',
  BinPersId = 'Q',
  Reduce = 'R',
  BinString = 'T',
  ShortBinString = 'U',
  BinUnicode = 'X',
  EmptyList = ']',
  Append = 'a',
  Build = 'b',
  Global = 'c',
  Dict = 'd',
  Appends = 'e',
  BinGet = 'h',
  LongBinGet = 'j',
  List = 'l',
  Obj = 'o',
  BinPut = 'q',
  LongBinPut = 'r',
  SetItem = 's',
  Tuple = 't',
  SetItems = 'u',
  EmptyDict = '}',
  Proto = 0x80,
  NewObj = 0x81,
  Tuple1 = 0x85,
  Tuple2 = 0x86,
  Tuple3 = 0x87,
  NewTrue = 0x88,
  NewFalse = 0x89,
  Long1 = 0x8a,
  Long4 = 0x8b,
  ShortBinUnicode = 0x8c,
  BinUnicode8 = 0x8d,
  BinBytes8 = 0x8e,
  EmptySet = 0x8f,
  AddItems = 0x90,
  FrozenSet = 0x91,
  NewObjEx = 0x92,
  StackGlobal = 0x93,
  Memoize = 0x94,
  Frame = 0x95,
  ByteArray8 = 0x96,
};

size_t held_bytes(const Saved& saved) {
  return std::visit(
      Overloaded{
          [](const std::string& text) { return text.size(); },
          [](const Saved::Bytes& bytes) { return bytes.data.size(); },
          [](const Saved::Sequence& sequence) { return sequence.items.size() * sizeof(void*); },
          [](const Saved::Dictionary& dictionary) { return dictionary.pairs.size() * 2 * sizeof(void*); },
          [](const Saved::Object& object) { return object.name.size(); },
          [](const LazyTensor& tensor) {
            return tensor.shape.size() * 2 * sizeof(int64_t) + tensor.npu_format.size();
          },
          [](const auto&) { return size_t{0}; }},
      saved.value);
}

Saved::Object object(std::string name, const Saved* arguments = nullptr) {
  return {std::move(name), arguments, nullptr, {}, {}};
}

/// Protocol 2 writes bytes as text with one code point for each.
std::string latin1(std::string_view utf8) {
  std::string bytes;
  for (size_t i = 0; i < utf8.size(); ++i) {
    const bool is_pair = (utf8[i] & 0x80) != 0 && i + 1 < utf8.size();
    bytes += is_pair ? static_cast<char>(utf8[i] << 6 | (utf8[i + 1] & 0x3f)) : utf8[i];
    i += is_pair ? 1 : 0;
  }
  return bytes;
}

}  // namespace

const Saved& Unpickler::load() {
  stack_.clear();
  marks_.clear();
  memo_.clear();
  for (uint8_t opcode = 0; (opcode = input_.number<uint8_t>()) != Stop;) {
    if (!rearrange(opcode) && !push_constant(opcode) && !build_container(opcode) && !build_object(opcode))
      input_.corrupt(fmt::format("the opcode {:#04x} is unknown", opcode));
  }
  return *pop();
}

bool Unpickler::rearrange(uint8_t opcode) {
  switch (opcode) {
    case Proto:
      if (const int protocol = input_.number<uint8_t>(); protocol > newest_protocol) {
        fail<FormatError>(
            "'{}' is newer than this reader: its pickle protocol is {}, and the last known is {}",
            input_.file().name(), protocol, newest_protocol);
      }
      break;
    case Frame: input_.number<uint64_t>(); break;
    case Mark: marks_.push_back(stack_.size()); break;
    case Pop: pop(); break;
    case PopMark: pop_to_mark(); break;
    case Dup: stack_.push_back(top()); break;
    case BinPut: memo_[input_.number<uint8_t>()] = top(); break;
    case LongBinPut: memo_[input_.number<uint32_t>()] = top(); break;
    case Memoize: memo_.insert_or_assign(memo_.size(), top()); break;
    case BinGet:
    case LongBinGet: {
      const auto found = memo_.find(opcode == BinGet ? input_.number<uint8_t>() : input_.number<uint32_t>());
      if (found == memo_.end()) input_.corrupt("a value is recalled that was never stored");
      stack_.push_back(found->second);
      break;
    }
    default: return false;
  }
  charge(2 * sizeof(void*));
  return true;
}

bool Unpickler::push_constant(uint8_t opcode) {
  // An integer beyond 64 bits is a call of "int" on its digits or its little-endian bytes.
  const auto push_wide = [&](Saved digits) {
    push({object("builtins.int", add({Saved::Sequence{Kind::Tuple, {add(std::move(digits))}}}))});
  };
  switch (opcode) {
    case None: push({}); break;
    case NewTrue: push({true}); break;
    case NewFalse: push({false}); break;
    case BinInt: push({int64_t{input_.number<int32_t>()}}); break;
    case BinInt1: push({int64_t{input_.number<uint8_t>()}}); break;
    case BinInt2: push({int64_t{input_.number<uint16_t>()}}); break;
    case BinFloat: push({std::bit_cast<double>(__builtin_bswap64(input_.number<uint64_t>()))}); break;
    case ShortBinString:
    case ShortBinUnicode: push({input_.counted<uint8_t>()}); break;
    case BinString:
    case BinUnicode: push({input_.counted<uint32_t>()}); break;
    case BinUnicode8: push({input_.counted<uint64_t>()}); break;
    case ShortBinBytes: push({Saved::Bytes{input_.counted<uint8_t>()}}); break;
    case BinBytes: push({Saved::Bytes{input_.counted<uint32_t>()}}); break;
    case BinBytes8:
    case ByteArray8: push({Saved::Bytes{input_.counted<uint64_t>()}}); break;
    case Long1:
    case Long4: {
      const std::string bytes = opcode == Long1 ? input_.counted<uint8_t>() : input_.counted<uint32_t>();
      int64_t value = !bytes.empty() && (bytes.back() & 0x80) != 0 ? -1 : 0;
      std::memcpy(&value, bytes.data(), std::min(bytes.size(), sizeof value));
      bytes.size() <= sizeof value ? push({value}) : push_wide({Saved::Bytes{bytes}});
      break;
    }
    case Int:
    case Long: {
      std::string digits = input_.line();
      if (digits.ends_with('L')) digits.pop_back();
      int64_t value = 0;
      const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
      if (digits.empty() || end != digits.data() + digits.size()) input_.corrupt("an integer is malformed");
      const bool is_flag = digits == "00" || digits == "01";
      error != std::errc() ? push_wide({digits}) : is_flag ? push({value == 1}) : push({value});
      break;
    }
    default: return false;
  }
  return true;
}

bool Unpickler::build_container(uint8_t opcode) {
  const auto push_sequence = [&](Kind kind, Saved::Items items) {
    push({Saved::Sequence{kind, std::move(items)}});
  };
  switch (opcode) {
    case EmptyTuple: push_sequence(Kind::Tuple, {}); break;
    case EmptyList: push_sequence(Kind::List, {}); break;
    case EmptySet: push_sequence(Kind::Set, {}); break;
    case EmptyDict: push({Saved::Dictionary{}}); break;
    case Tuple1:
    case Tuple2:
    case Tuple3: push_sequence(Kind::Tuple, pop(opcode - Tuple1 + 1)); break;
    case Tuple: push_sequence(Kind::Tuple, pop_to_mark()); break;
    case List: push_sequence(Kind::List, pop_to_mark()); break;
    case FrozenSet: push_sequence(Kind::FrozenSet, pop_to_mark()); break;
    case Append: append(pop(1)); break;
    case Appends:
    case AddItems: append(pop_to_mark()); break;
    case SetItem: set_items(pop(2)); break;
    case SetItems: set_items(pop_to_mark()); break;
    case Dict: {
      const Saved::Items items = pop_to_mark();
      push({Saved::Dictionary{}});
      set_items(items);
      break;
    }
    default: return false;
  }
  return true;
}

bool Unpickler::build_object(uint8_t opcode) {
  switch (opcode) {
    case Global: {
      std::string module = input_.line();
      push_global(std::move(module), input_.line());
      break;
    }
    case StackGlobal: {
      const Saved::Items parts = pop(2);
      push_global(expect<std::string>(parts[0], "a module's name"), expect<std::string>(parts[1], "a name"));
      break;
    }
    case Reduce:
    case NewObj:
    case NewObjEx: {
      const Saved::Items parts = pop(opcode == NewObjEx ? 3 : 2);
      stack_.push_back(call(*parts[0], *parts[1]));
      break;
    }
    case Obj: {
      const Saved::Items parts = pop_to_mark();
      if (parts.empty()) input_.corrupt("an object lacks its class");
      stack_.push_back(
          call(*parts[0], *add({Saved::Sequence{Kind::Tuple, {parts.begin() + 1, parts.end()}}})));
      break;
    }
    case Build: {
      const Saved* state = pop();
      if (auto* target = std::get_if<Saved::Object>(&top()->value)) target->state = state;
      if (auto* target = std::get_if<Saved::Dictionary>(&top()->value)) target->state = state;
      break;
    }
    case BinPersId: {
      const Saved* id = pop();
      stack_.push_back(persistent(*id));
      break;
    }
    default: return false;
  }
  return true;
}

void Unpickler::push_global(std::string module, const std::string& name) {
  // Protocols below 3 use Python 2's names.
  if (module == "__builtin__") module = "builtins";
  if (module == "copy_reg") module = "copyreg";
  push({object(module + '.' + name)});
}

Saved* Unpickler::call(const Saved& callable, const Saved& arguments) {
  const auto& function = expect<Saved::Object>(&callable, "what is called");
  const Saved::Items& items = expect<Saved::Sequence>(&arguments, "a call's arguments").items;
  if (!function.arguments) {
    if (Saved* made = builtin(function.name, items)) return made;
    if (Saved* made = rebuild(function.name, items)) return made;
  }
  return add({object(function.name, &arguments)});
}

Saved* Unpickler::builtin(const std::string& name, const Saved::Items& arguments) {
  static const Saved::Sequence nothing;
  const auto* sequence = arguments.empty() ? &nothing : arguments[0]->as<Saved::Sequence>();
  if (name == "collections.OrderedDict" && sequence) {
    Saved::Dictionary dictionary{{}, true};
    for (const Saved* item : sequence->items) {
      const Saved::Items& pair = expect<Saved::Sequence>(item, "a dictionary's item").items;
      if (pair.size() != 2) input_.corrupt("a dictionary's item is no pair");
      dictionary.pairs.emplace_back(pair[0], pair[1]);
    }
    return add({std::move(dictionary)});
  }
  if (name == "collections.defaultdict") return add({Saved::Dictionary{}});
  if ((name == "builtins.set" || name == "builtins.frozenset") && sequence)
    return add({Saved::Sequence{name == "builtins.set" ? Kind::Set : Kind::FrozenSet, sequence->items}});
  if (name == "builtins.bytes" && arguments.empty()) return add({Saved::Bytes{}});
  if (name == "_codecs.encode" && arguments.size() == 2) {
    const auto* encoding = arguments[1]->as<std::string>();
    if (encoding && *encoding == "latin1")
      return add({Saved::Bytes{latin1(expect<std::string>(arguments[0], "the text of some bytes"))}});
  }
  return nullptr;
}

void Unpickler::append(const Saved::Items& items) {
  auto* sequence = std::get_if<Saved::Sequence>(&top()->value);
  auto* other = std::get_if<Saved::Object>(&top()->value);
  const bool grows = sequence && (sequence->kind == Kind::List || sequence->kind == Kind::Set);
  if (!grows && !other) input_.corrupt("items are added to something that cannot take them");
  Saved::Items& target = grows ? sequence->items : other->items;
  target.insert(target.end(), items.begin(), items.end());
}

void Unpickler::set_items(const Saved::Items& items) {
  auto* dictionary = std::get_if<Saved::Dictionary>(&top()->value);
  auto* other = std::get_if<Saved::Object>(&top()->value);
  if ((!dictionary && !other) || items.size() % 2 != 0) input_.corrupt("a dictionary's items are malformed");
  Saved::Pairs& target = dictionary ? dictionary->pairs : other->pairs;
  for (size_t i = 0; i < items.size(); i += 2) target.emplace_back(items[i], items[i + 1]);
}

Saved* Unpickler::add(Saved value) {
  charge(sizeof value + held_bytes(value));
  return &values_.emplace_back(std::move(value));
}

void Unpickler::charge(size_t bytes) {
  // Arrays inside the pickle are held a few times over: as text, as bytes and as a tensor.
  const size_t limit = (size_t{1} << 30) + 4 * input_.position();
  charged_ += bytes;
  if (charged_ > limit) {
    fail<FormatError>("'{}' has too much in it besides tensors: more than {} bytes in memory",
                      input_.file().name(), limit);
  }
}

Saved* Unpickler::top() const {
  if (stack_.size() == (marks_.empty() ? 0 : marks_.back())) input_.corrupt("an operand is missing");
  return stack_.back();
}

Saved* Unpickler::pop() {
  Saved* value = top();
  stack_.pop_back();
  return value;
}

Saved::Items Unpickler::pop(size_t count) {
  Saved::Items items(count);
  while (count > 0) items[--count] = pop();
  return items;
}

Saved::Items Unpickler::pop_to_mark() {
  if (marks_.empty()) input_.corrupt("a list ends that never began");
  Saved::Items items = pop(stack_.size() - marks_.back());
  marks_.pop_back();
  return items;
}

}  // namespace roost::formats
