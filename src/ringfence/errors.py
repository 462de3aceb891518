"""The errors that a user can do something about."""


class RingfenceError(ValueError):
    """A mistake in the input or the settings. The message gives the cause and the remedy."""


class FederationError(RingfenceError):
    """The banks could not finish a run together."""
