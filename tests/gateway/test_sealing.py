"""Which prompts the journal holds encrypted, and that finding out leaves the event loop free."""

import asyncio
import threading

import pytest

from stopline.redaction import Redactor
from stopline_gateway.journal.sealing import Sealer

KNOWN = "a known secret\nof two lines"
SHAPED = ["Authorization: Bearer abcdefghij", "-----BEGIN PRIVATE KEY-----\nabc", "password=abc"]
SEALER = Sealer("token", Redactor([KNOWN]))
LINES = "fix it\n" * 30_000


@pytest.mark.parametrize("secret", [KNOWN, *SHAPED])
@pytest.mark.parametrize("at", [0, 65_525, 65_530, 65_536, len(LINES)])
async def test_a_secret_is_sealed_wherever_it_falls_in_a_long_prompt(secret, at):
    prompt = f"{LINES[:at]} {secret} {LINES[at:]}"
    stored = await SEALER.store(prompt)
    assert stored.sealed
    assert SEALER.open(stored) == prompt


async def test_a_long_prompt_without_a_secret_is_kept_plain_while_other_work_goes_on():
    other_work = threading.Event()

    class Slow(Redactor):
        def redact(self, text):
            assert other_work.wait(60), "the search holds the event loop"
            return super().redact(text)

    asyncio.get_running_loop().call_soon(other_work.set)
    assert await Sealer("token", Slow([KNOWN])).store(LINES) == (LINES.encode(), False)
