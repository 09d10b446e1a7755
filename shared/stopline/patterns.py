"""Regular expressions compiled on first use, so that a healthy run never pays for them."""

import re
from functools import cache


@cache
def compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern)
