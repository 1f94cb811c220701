#pragma once

#include <stdexcept>

namespace roost {

/// Base of every error that Roost raises. A message names the thing, what was expected and what was found.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A device is absent, misnamed or has failed.
class DeviceError : public Error {
 public:
  using Error::Error;
};

/// An argument does not fit what the function or the engine takes.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A weight is missing or has the wrong shape or type.
class WeightError : public Error {
 public:
  using Error::Error;
};

/// A model is malformed.
class FormatError : public Error {
 public:
  using Error::Error;
};

/// A model is valid but needs something that Roost lacks.
class UnsupportedError : public Error {
 public:
  using Error::Error;
};

}  // namespace roost
