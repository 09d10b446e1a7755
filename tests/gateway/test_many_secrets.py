"""A gateway with a thousand callers masks as one with a single caller does."""

import base64
import hashlib

from hypothesis import given
from hypothesis import strategies as st

from stopline.redaction import Redactor

SECRETS = [hashlib.sha256(bytes([n])).hexdigest()[: 8 + n % 20] + "é" * (n % 2) for n in range(200)]
MANY = Redactor(SECRETS)


@given(st.sampled_from(SECRETS), st.text(max_size=20), st.text(max_size=9), st.booleans())
def test_a_secret_is_found_wherever_it_stands(secret, before, after, encoded):
    text = before + (base64.b64encode(secret.encode()).decode() if encoded else secret) + after
    assert MANY.mask_known(text) == Redactor([secret]).mask_known(text) != text
