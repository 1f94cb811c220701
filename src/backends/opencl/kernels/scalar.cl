// Makes the functions of operations.inc. C has no overloading, so each has its type at the end of its name.

#define TYPED(name, type) name##_##type
#define EXPANDED_TYPED(name, type) TYPED(name, type)
#define ON_INDICES(name) EXPANDED_TYPED(name, INDEX_TYPE)

#define BODY(type, result) { typedef type T; return result; }
#define ONE(type, name, result) DEVICE type name##_##type(type x) BODY(type, result)
#define TWO(type, name, result) DEVICE type name##_##type(type x, type y) BODY(type, result)
#define TEST_ONE(type, name, result) DEVICE bool name##_##type(type x) BODY(type, result)
#define TEST_TWO(type, name, result) DEVICE bool name##_##type(type x, type y) BODY(type, result)
#define CHOOSE(type, name, result) DEVICE type name##_##type(bool condition, type x, type y) BODY(type, result)

#define FOR_FLOATS(define, name, result) define(float32, name, result) WITH_FLOAT64(define(float64, name, result))
#define FOR_BITS(define, name, result) define(bool, name, result) define(int64, name, result)
#define FOR_ALL(define, name, result) FOR_FLOATS(define, name, result) FOR_BITS(define, name, result)

#define FLOAT_UNARY(name, result) FOR_FLOATS(ONE, name, result)
#define FLOAT_BINARY(name, result) FOR_FLOATS(TWO, name, result)
#define FLOAT_TEST(name, result) FOR_FLOATS(TEST_ONE, name, result)
#define BITS_BINARY(name, result) FOR_BITS(TWO, name, result)
#define INDEX_BINARY(name, result) TWO(int32, name, result) TWO(int64, name, result)
#define ANY_BINARY(name, result) FOR_ALL(TWO, name, result) TWO(int32, name, result)
#define COMPARISON(name, result) FOR_ALL(TEST_TWO, name, result)
#define CHOICE(name, result) FOR_ALL(CHOOSE, name, result)

// A kernel starts only when the one before it has ended.
#define release_successor()
#define await_predecessor()
