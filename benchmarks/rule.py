"""The classifier and the redactor: a usual payload, growth on hostile text, and start-up."""

import json
import statistics
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from benchmarks.measuring import medians, print_table, seconds
from stopline import classify_provider_failure, terminal_signal_from_payload
from stopline.redaction import Redactor
from tests.support.payloads import FIXTURES

PHRASES = [
    *(
        "usage limit reached ",
        "try again in 1s ",
        "model `",
        "exceeded your ",
        "9",
        " ",
        "{",
        "[",
        '{"error":',
        "<h1",
    ),
    *(
        "'code': '",
        "sk-",
        "eyJ",
        "Bearer ",
        "://a:",
        "key=",
        "-----BEGIN PRIVATE KEY-----",
        "\x1b[",
        "our-own-secret",
    ),
]
REDACTOR = Redactor(["our-own-secret", "another-of-our-secrets"])


def classify(payload, status=None, headers=None):
    return classify_provider_failure(terminal_signal_from_payload(payload, status=status, headers=headers))


def cpu(work, *arguments, calls=1):
    return partial(seconds, partial(work, *arguments), calls, time.process_time)


def usual_payloads():
    rows = []
    for name, chosen in (
        ("a provider's body, as bytes", [each for each in FIXTURES if each.is_provider_body]),
        ("an OpenCode error", [each for each in FIXTURES if each.is_opencode_error]),
        ("an OpenCode retry status", [each for each in FIXTURES if each.is_retry_status]),
    ):
        contenders = {}
        for fixture in chosen:
            payload = json.dumps(fixture.stored).encode() if fixture.is_provider_body else fixture.payload()
            contenders[fixture.name] = cpu(classify, payload, fixture.status, fixture.headers, calls=100)
        micros = [taken * 1e6 for taken in medians(contenders).values()]
        rows.append((name, len(micros), statistics.median(micros), max(micros), "median ≤ 50"))
    print_table(
        "One payload to its verdict (µs of CPU)", ("Payload", "Fixtures", "Median", "Slowest", "Goal"), rows
    )


def repeated_phrases():
    rows = []
    for name, work in (
        ("classify", classify),
        ("redact", REDACTOR.redact),
        ("mask an answer", REDACTOR.mask_known),
    ):
        results = []
        for phrase in PHRASES:
            texts = {size: phrase * (size // len(phrase)) for size in (100_000, 1_000_000)}
            small, large = medians({size: cpu(work, text) for size, text in texts.items()}, rounds=3).values()
            results.append((large, large / small, phrase))
        slowest, growth, phrase = max(results)
        rows.append((name, f"`{phrase!r}`", slowest * 1e3, growth, "about 10 or less"))
    columns = ("Work", "Slowest phrase", "1 MB (ms)", "1 MB ÷ 100 KB", "Goal")
    print_table(f"One phrase repeated, the slowest of {len(PHRASES)}", columns, rows)


def start_up():
    commands = {
        "python -c pass": [sys.executable, "-c", "pass"],
        "import stopline": [sys.executable, "-c", "import stopline"],
        "stopline classify": [Path(sys.executable).with_name("stopline"), "classify", "--status", "429"],
    }
    run = partial(subprocess.run, input=b"Rate limit reached", capture_output=True, check=True)
    taken = medians({name: partial(seconds, partial(run, argv)) for name, argv in commands.items()}, rounds=9)
    rows = [(name, each * 1e3, each / taken["python -c pass"]) for name, each in taken.items()]
    print_table("Start-up", ("Command", "ms", "÷ bare Python"), rows)


def main() -> None:
    usual_payloads()
    repeated_phrases()
    start_up()


if __name__ == "__main__":
    main()
