"""A relayed request's story, as text for a terminal."""

from collections.abc import Iterator

from stopline.durations import format_duration
from stopline.json_values import Object
from stopline.runs.advice import one_line

_OUTCOMES = {
    None: "It is still open.",
    "succeeded": "The caller got a whole answer from {served_by}.",
    "failed": "The caller got an error.",
    "cut": "The caller's stream was cut after content had been sent.",
    "gave_up": "The caller gave up waiting.",
    "cancelled": "The caller left, or the gateway shut down, before the end.",
    "passed": "The caller got the provider's reply as it was.",
}
_REMEDIES = {
    "retry": "The relay asked the same upstream again.",
    "fallback": "The relay went on to the next upstream.",
}


def story_lines(story: Object) -> Iterator[str]:
    asked = [
        story["id"],
        f"to {story['upstream']}",
        story["model"],
        story["caller"] and f"from {story['caller']}",
    ]
    yield one_line("  ".join(filter(None, asked)))
    outcome = _OUTCOMES.get(story["outcome"], "").format(served_by=story["served_by"])
    arrived, took = story["at"][:19].replace("T", " "), format_duration(story["seconds"])
    yield one_line(f"Arrived at {arrived} UTC, and took {took}. {outcome}")
    for number, one in enumerate(story["tries"], 1):
        where = [
            one["upstream"],
            one["key"] and f"key {one['key']}",
            one["model"],
            one["probe"] and "as a probe",
        ]
        status = f"HTTP {one['status']}" if one["status"] else "no response"
        yield ""
        yield one_line(
            f"Try {number}: {', '.join(filter(None, where))}: {status}, {format_duration(one['seconds'])}"
        )
        if failure := one["failure"]:
            yield "  " + one_line(f"{failure['label']}: {failure['detail']}")
        if usage := one["usage"]:
            yield f"  {usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out"
        if remedy := _REMEDIES.get(one["remedy"]):
            yield f"  {remedy}"
    if story["notes"]:
        yield ""
        yield from map(one_line, story["notes"])
