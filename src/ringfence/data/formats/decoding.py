"""From a file's bytes to its text."""


def decode(data: bytes) -> tuple[str, bool]:
    """The text, and whether some of it could not be decoded."""
    from bs4.dammit import UnicodeDammit

    # A fixed order, since statistical detectors now and then mistake valid UTF-8.
    decoded = UnicodeDammit(data, user_encodings=["utf-8", "windows-1252"])
    return decoded.unicode_markup or "", decoded.contains_replacement_characters
