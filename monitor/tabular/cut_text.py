"""Text that a logger cut inside a character. What is left of that one becomes U+FFFD."""

import re

_REPLACEMENT = "\ufffd"
_SURROGATE = re.compile("[\ud800-\udfff]")
# Bytes that are not UTF-8, as `surrogateescape` keeps them. Each form below is one that text in
# another encoding does not take, since that must be refused and not stored without its accents.
_UNDECODED = re.compile("[\udc80-\udcff]")
_LATER_BYTE = "[\udc80-\udcbf]"
_WIDE = "[^\0-\x7f\udc80-\udcff]"
_CUT = re.compile(
    f"\udcf0\udc9f{_LATER_BYTE}?|\udce2{_LATER_BYTE}|[\udcf0\udce2](?![A-Za-z\udc80-\udcff])"
    f"|\udced[\udca0-\udcbf]{_LATER_BYTE}"
    f"|(?:(?<={_WIDE})|(?<={_WIDE} ))[\udcc2-\udcf4]{_LATER_BYTE}{{0,2}}(?![A-Za-z])"
    f'|{_LATER_BYTE}{{1,3}}(?= ?{_WIDE})|(?<=")\udc9f?{_LATER_BYTE}{{2}}'
)
_ESCAPE = re.compile(rb"\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f][0-9a-f]{2})|.)", re.IGNORECASE)
_ESCAPED_SURROGATE = re.compile(rb"\\u[dD][89a-fA-F]")


def without_surrogates(text: str) -> str:
    """JSON and Python can spell half a pair, which cannot be stored."""
    return text if text.isascii() else _SURROGATE.sub(_REPLACEMENT, text)


def mended_text(text: str) -> str | None:
    """For text decoded with `surrogateescape`. None if cuts do not explain every stray byte."""
    if not _UNDECODED.search(text):
        return text
    mended = _CUT.sub(_REPLACEMENT, text)
    return None if _UNDECODED.search(mended) else mended


def mended_utf8(data: bytes) -> bytes:
    """The same bytes, unless they are UTF-8 but for some cuts."""
    try:
        data.decode()
    except UnicodeDecodeError:
        mended = mended_text(data.decode(errors="surrogateescape"))
        # UTF-16 can pass for cut UTF-8, but always holds NULs.
        return data if mended is None or b"\0" in data else mended.encode()
    return data


def mended_json(data: bytes) -> bytes:
    """Also without half a surrogate pair, as JavaScript and Java leave of an emoji."""
    if _ESCAPED_SURROGATE.search(data):
        data = _ESCAPE.sub(lambda escape: rb"\ufffd" if escape[1] else escape[0], data)
    return mended_utf8(data)
