"""What a payload's text holds besides prose: JSON, an HTML page, a quoted status."""

from typing import NamedTuple

from stopline.patterns import compiled

LONGEST_TEXT = 4000  # of prose, in characters; providers put the reason first
_KEPT_END = 256 << 10  # characters at each end of a huge text

_PAGE = r"(?i)<(?:!doctype html|html|head|body|title|h1)[\s>]"
_PAGE_TITLE = r"(?i)<(?:title|h1)[^<>]{0,200}>([^<]{1,200})"
_FRAME_FIELDS = r"(?m)^(?:(?:event|id):.*|data:|```json)"
# Validation errors and failed tool calls quote the prompt or the answer, which may say anything.
# OpenCode lists the names of the user's own agents and models.
_ECHO = (
    r"""input_value=|['"](?:input|failed_generation|flagged_input|messages)\\*['"]: """
    r"|Available agents: |Did you mean: "
)
_ECHO_CUES = ("input", "failed_", "messages", "Available", "Did you")
_LOOSE_FIELD = r"""['"](\w{4,20})\\{0,7}['"] ?: ?(?:\\{0,7}['"]([\w .-]{1,80})\\{0,7}['"]|(\d{1,10})\b)"""
_QUOTED_STATUS = (
    r"(?:\b(?:[Ss]tatus(?:[ _]?[Cc]ode)?|[Ee]rror(?: [Cc]ode)?|HTTP(?:/[\d.]{1,3})?|Request rejected)"
    r"[:=]? ?[('\[]?|^\[?(?=\d{3}(?:$|:| [^a-z]| status))|\[(?=\d{3} [A-Z]))([45]\d\d)(?![\w-]|[.,]\d)"
)


class Text(NamedTuple):
    prose: str
    inner: object = None  # the JSON that it held
    page_title: str = ""


def split(text: str) -> Text:
    """Take the JSON or the page out of a text."""
    text = shortened(text).lstrip("\ufeff").replace("\xa0", " ").strip()
    if text.startswith(("{", "[", '"')) and (whole := _parse(text)) is not None:
        return Text("", whole)
    start, end = text.find("{"), text.rfind("}") + 1
    if "<" in text and (page := compiled(_PAGE).search(text, 0, LONGEST_TEXT if start < 0 else start)):
        title = compiled(_PAGE_TITLE).search(text, page.start())
        return Text(text[: page.start()].strip(), page_title=title[1].strip() if title else "an HTML page")
    if start < 0:
        return Text(text[:LONGEST_TEXT])
    if inner := _parse(text[start:end]):
        around = f"{text[:start]} {text[end:]}"[:LONGEST_TEXT]
        return Text(compiled(_FRAME_FIELDS).sub("", around).strip(" \r\n:-[]`"), inner)
    # JSON that was cut short, or a dict as Python prints it: its short fields can still be told.
    prose = without_echo(text[:LONGEST_TEXT])
    fields = compiled(_LOOSE_FIELD).findall(prose)
    return Text(prose, [{key: word or int(digits)} for key, word, digits in fields if key != "message"])


def shortened(text: str) -> str:
    """Drop the middle of a huge text. That is most often part of an echoed prompt, so JSON stays valid."""
    if len(text) <= 2 * _KEPT_END:
        return text
    start, end = text[:_KEPT_END], text[-_KEPT_END:]
    # A cut at a space splits no escape.
    return start[: start.rfind(" ", -200) + 1 or None] + end[end.find(" ", 0, 200) + 1 :]


def without_echo(text: str) -> str:
    echo = compiled(_ECHO).search(text) if any(map(text.__contains__, _ECHO_CUES)) else None
    return text[: echo.start()] if echo else text


def without_links(text: str) -> str:
    return compiled(r"https?://\S+").sub(" ", text) if "://" in text else text


def quoted_status(text: str) -> int | None:
    """The status in a sentence such as "unexpected status 401" or "API Error: 529"."""
    if "4" not in text and "5" not in text:
        return None
    found = compiled(_QUOTED_STATUS).search(text)
    return int(found[1]) if found else None


def _parse(text: str) -> object:
    import orjson  # it loads uuid, json and zoneinfo, which a run without JSON should not pay for

    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
