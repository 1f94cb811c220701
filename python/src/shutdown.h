#pragma once

namespace roost::python {

/// Lives, under the interpreter's lock, for the length of a call that gives the lock up.
///
/// A finalising interpreter ends any daemon thread that asks for the lock, and doing so inside C++ aborts the
/// process. So at exit the calls in flight are waited for, and other threads' later ones raise SystemExit.
class CallInFlight {
 public:
  CallInFlight();
  CallInFlight(const CallInFlight&) = delete;
  CallInFlight& operator=(const CallInFlight&) = delete;
  ~CallInFlight();
};

void finish_calls_at_exit();

}  // namespace roost::python
