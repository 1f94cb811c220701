#include "shutdown.h"

#include <nanobind/nanobind.h>

#include <chrono>
#include <optional>
#include <thread>

namespace roost::python {
namespace {

namespace nb = nanobind;

int calls_in_flight = 0;
std::optional<std::thread::id> exiting_thread;

void finish_calls() {
  // Bounded, since an operator of the user's may never return.
  constexpr int most_milliseconds = 5000;
  exiting_thread = std::this_thread::get_id();
  for (int waited = 0; calls_in_flight > 0 && waited < most_milliseconds; ++waited) {
    const nb::gil_scoped_release unlock;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
}

}  // namespace

CallInFlight::CallInFlight() {
  if (exiting_thread && *exiting_thread != std::this_thread::get_id()) {
    PyErr_SetNone(PyExc_SystemExit);
    throw nb::python_error();
  }
  ++calls_in_flight;
}

CallInFlight::~CallInFlight() { --calls_in_flight; }

void finish_calls_at_exit() {
  nb::module_::import_("atexit").attr("register")(nb::cpp_function(finish_calls));
}

}  // namespace roost::python
