"""Masks known secrets in a session's files, and leaves them such that the agent can still read them."""

import re

from stopline.agents.json_lines import as_json
from stopline.json_values import parse_json
from stopline.masking import storable
from stopline.redaction import Redactor

# A shorter secret, such as a test database's password `123456` or `message`, turns up in JSON by chance.
SHORTEST_UNMISTAKABLE = 12
_STRING = r'"(?:[^"\\]++|\\.?)*+(?:"|\Z)'  # a line may have been cut
_PART = re.compile(rf'(?=")(?P<key>{_STRING}\s*+:\s*+)?+(?P<text>{_STRING})?')
_STRUCTURE = re.compile(
    r'(?i)(?:type|role|name|model|status|id|timestamp|cwd|signature|encrypted_content)"\s*:'
)


def masked(name: str, lines: bytes, redactor: Redactor) -> bytes:
    """What holds no secret stays byte for byte: a session may include an image or a PDF."""
    text = storable(lines.decode(errors="replace"))
    if (everywhere := redactor.mask_known(text)) == text:
        return lines
    if not name.endswith((".json", ".jsonl")):
        return everywhere.encode()
    in_texts = "\n".join(_masked_json(line, redactor) for line in text.split("\n"))
    return redactor.without_shorter_than(SHORTEST_UNMISTAKABLE).mask_known(in_texts).encode()


def _masked_json(line: str, redactor: Redactor) -> str:
    """Only texts are masked: no key, no number, and no value that the agent finds its way by."""

    def masked_part(part: re.Match[str]) -> str:
        key, text = part["key"] or "", part["text"] or ""
        if _STRUCTURE.search(key) or redactor.mask_known(text) == text:
            return part[0]
        value = parse_json(text.encode())  # masking half an escape would leave invalid JSON
        text = (
            as_json(redactor.mask_known(value)).decode()
            if isinstance(value, str)
            else redactor.mask_known(text)
        )
        return key + text

    return line if redactor.mask_known(line) == line else _PART.sub(masked_part, line)
