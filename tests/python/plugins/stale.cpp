// What a library that was built against other headers looks like.
#include <cstdlib>

extern "C" const char* roost_backend_interface() { return "0.0.0+other"; }
extern "C" void* roost_make_backend() { std::abort(); }
