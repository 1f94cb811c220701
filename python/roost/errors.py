"""A message names the thing, what was expected and what was found."""


class Error(Exception):
    """Base of every error that Roost raises."""


class DeviceError(Error, ValueError):
    """A device is absent, misnamed or has failed."""


class InputError(Error, ValueError):
    """An argument does not fit what the function or the engine takes."""


class WeightError(Error, ValueError):
    """A weight is missing, unknown, or has the wrong shape or type."""


class FormatError(Error, ValueError):
    """A model is malformed."""


class UnsupportedError(Error):
    """A model is valid but needs something that Roost lacks."""


class FallbackWarning(UserWarning):
    """Some operators run outside the device's back end, and `fallback_ops` did not ask for that."""


class DeviceWarning(UserWarning):
    """An engine was loaded, unasked, on another device than the one that it was saved from."""
