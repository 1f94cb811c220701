#include "backends/cpu/simd/routines.h"
#include "backends/cpu/simd/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd/maps.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "backends/cpu/simd/math-inl.h"
#include "backends/cpu/simd/scalar_operations.h"
#include "core/factor.h"

HWY_BEFORE_NAMESPACE();
namespace roost::cpu::HWY_NAMESPACE {
namespace {

// The compiler vectorises loops of a fixed length over arrays that it knows not to overlap.
template <MapOp Op, class T>
void in_groups(void* HWY_RESTRICT out, const void* a, const void* b, const void* /*c*/, int64_t count) {
  auto* results = static_cast<decltype(compute<Op>(T(), T()))*>(out);
  for (int64_t first = 0; first < count; first += lane_group) {
    const T* left = static_cast<const T*>(a) + first;
    const T* right = static_cast<const T*>(b) + first;
    for (int i = 0; i < lane_group; ++i) results[first + i] = compute<Op>(left[i], right[i]);
  }
}

template <class T>
void select(void* HWY_RESTRICT out, const void* a, const void* b, const void* c, int64_t count) {
  for (int64_t first = 0; first < count; first += lane_group) {
    for (int i = 0; i < lane_group; ++i) {
      const T if_true = static_cast<const T*>(b)[first + i];
      const T if_false = static_cast<const T*>(c)[first + i];
      static_cast<T*>(out)[first + i] = static_cast<const uint8_t*>(a)[first + i] != 0 ? if_true : if_false;
    }
  }
}

/// For operations that have no vector form, where the padding would be paid for.
template <class T, T (*Function)(T, T)>
void one_by_one(void* out, const void* a, const void* b, const void* /*c*/, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    static_cast<T*>(out)[i] = Function(static_cast<const T*>(a)[i], static_cast<const T*>(b)[i]);
  }
}

template <MapOp Op, class T>
constexpr MapRoutine scalar = one_by_one<T, compute<Op, T>>;

template <MapOp Op, class V>
HWY_INLINE V on_vector(V x) {
  if constexpr (Op == MapOp::Sqrt) return hn::Sqrt(x);
  if constexpr (Op == MapOp::Rsqrt) return hn::Set(hn::DFromV<V>(), 1) / hn::Sqrt(x);
  if constexpr (Op == MapOp::Floor) return hn::Floor(x);
  if constexpr (Op == MapOp::Ceil) return hn::Ceil(x);
  if constexpr (Op == MapOp::Trunc) return hn::Trunc(x);
  if constexpr (Op == MapOp::Round) return hn::Round(x);
  if constexpr (Op == MapOp::Exp) return exp(x);
  if constexpr (Op == MapOp::Log) return log(x);
  if constexpr (Op == MapOp::Log1p) return log1p(x);
  if constexpr (Op == MapOp::Tanh) return tanh(x);
  if constexpr (Op == MapOp::Erf) return erf(x);
  if constexpr (Op == MapOp::Sigmoid) return sigmoid(x);
  if constexpr (Op == MapOp::Gelu) return gelu(x);
  if constexpr (Op == MapOp::GeluTanh) return gelu_tanh(x);
}

template <MapOp Op, class T>
void by_vectors(void* out, const void* a, const void* /*b*/, const void* /*c*/, int64_t count) {
  const hn::ScalableTag<T> tag;
  for (int64_t i = 0; i < count; i += hn::MaxLanes(tag)) {
    hn::StoreU(on_vector<Op>(hn::LoadU(tag, static_cast<const T*>(a) + i)), tag, static_cast<T*>(out) + i);
  }
}

/// For operations that processors have an instruction for.
template <MapOp Op, class T>
MapRoutine native() {
  if constexpr (ROOST_PORTABLE_TARGET) {
    return scalar<Op, T>;
  } else {
    return by_vectors<Op, T>;
  }
}

/// For those in math-inl.h.
template <MapOp Op, class T>
MapRoutine approximated() {
  if constexpr (std::is_same_v<T, float>) {
    return native<Op, T>();
  } else {
    return scalar<Op, T>;
  }
}

template <class T>
MapRoutine find_float_map(MapOp op) {
  using enum MapOp;
  switch (op) {
    case Sqrt: return native<Sqrt, T>();
    case Rsqrt: return native<Rsqrt, T>();
    case Floor: return native<Floor, T>();
    case Ceil: return native<Ceil, T>();
    case Trunc: return native<Trunc, T>();
    case Round: return native<Round, T>();
    case Exp: return approximated<Exp, T>();
    case Log: return approximated<Log, T>();
    case Log1p: return approximated<Log1p, T>();
    case Tanh: return approximated<Tanh, T>();
    case Erf: return approximated<Erf, T>();
    case Sigmoid: return approximated<Sigmoid, T>();
    case Gelu: return approximated<Gelu, T>();
    case GeluTanh: return approximated<GeluTanh, T>();
    case Expm1: return scalar<Expm1, T>;
    case Sin: return scalar<Sin, T>;
    case Cos: return scalar<Cos, T>;
    case Tan: return scalar<Tan, T>;
    case Asin: return scalar<Asin, T>;
    case Acos: return scalar<Acos, T>;
    case Atan: return scalar<Atan, T>;
    case Sinh: return scalar<Sinh, T>;
    case Cosh: return scalar<Cosh, T>;
    case Atan2: return scalar<Atan2, T>;
    case IsNan: return in_groups<IsNan, T>;
    case Div: return in_groups<Div, T>;
    default: return nullptr;
  }
}

template <class T>
MapRoutine find_map(MapOp op) {
  using enum MapOp;
  switch (op) {
    case Add: return in_groups<Add, T>;
    case Mul: return in_groups<Mul, T>;
    case Min: return in_groups<Min, T>;
    case Max: return in_groups<Max, T>;
    case Eq: return in_groups<Eq, T>;
    case Ne: return in_groups<Ne, T>;
    case Lt: return in_groups<Lt, T>;
    case Le: return in_groups<Le, T>;
    case Where: return select<T>;
    default: break;
  }
  if constexpr (std::is_signed_v<T>) {
    if (op == Neg) return in_groups<Neg, T>;
    if (op == Abs) return in_groups<Abs, T>;
    if (op == Sub) return in_groups<Sub, T>;
    if (op == Rem) return scalar<Rem, T>;
    if (op == Pow) return scalar<Pow, T>;
  }
  if constexpr (std::is_same_v<T, int64_t>) {
    if (op == Div) return scalar<Div, T>;
    if (op == ShiftLeft) return in_groups<ShiftLeft, T>;
    if (op == ShiftRight) return in_groups<ShiftRight, T>;
  }
  if constexpr (std::is_integral_v<T>) {
    if (op == Not) return in_groups<Not, T>;
    if (op == And) return in_groups<And, T>;
    if (op == Or) return in_groups<Or, T>;
    return op == Xor ? in_groups<Xor, T> : nullptr;
  } else {
    return find_float_map<T>(op);
  }
}

/// Neighbouring indices mostly have the same quotient, so the last one is tried before dividing.
template <Factor::Kind Result>
void divide_indices(void* out, const void* a, const void* b, const void* /*c*/, int64_t count) {
  int64_t quotient = 0;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t dividend = static_cast<const int64_t*>(a)[i];
    const int64_t divisor = static_cast<const int64_t*>(b)[i];
    int64_t remainder = dividend - quotient * divisor;
    if (remainder < 0 || remainder >= divisor) {
      quotient = apply(Factor::Kind::FloorDiv, dividend, divisor);
      remainder = divisor == 0 ? 0 : dividend - quotient * divisor;
    }
    static_cast<int64_t*>(out)[i] = Result == Factor::Kind::Mod ? remainder : quotient;
  }
}

}  // namespace

MapRoutine find_map_routine(MapOp op, DType type) {
  return visit_arithmetic(type, [op](auto sample) { return find_map<decltype(sample)>(op); });
}

MapRoutine find_floor_div() { return divide_indices<Factor::Kind::FloorDiv>; }
MapRoutine find_mod() { return divide_indices<Factor::Kind::Mod>; }
const char* target_name() { return hwy::TargetName(HWY_TARGET); }

}  // namespace roost::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace roost::cpu {

HWY_EXPORT(find_map_routine);
HWY_EXPORT(find_floor_div);
HWY_EXPORT(find_mod);
HWY_EXPORT(target_name);

MapRoutine map_routine(MapOp op, DType type) {
  const MapRoutine routine = HWY_DYNAMIC_DISPATCH(find_map_routine)(op, type);
  if (routine == nullptr) fail<UnsupportedError>("the CPU has no {} on {}", to_string(op), to_string(type));
  return routine;
}

MapRoutine floor_div_routine() { return HWY_DYNAMIC_DISPATCH(find_floor_div)(); }
MapRoutine mod_routine() { return HWY_DYNAMIC_DISPATCH(find_mod)(); }
std::string instruction_set() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

}  // namespace roost::cpu
#endif
