from stopline import classify_provider_failure, terminal_signal_from_payload


def judge(payload, status=None, headers=None, now=None):
    return classify_provider_failure(
        terminal_signal_from_payload(payload, status=status, headers=headers, now=now)
    )


def brief(verdict):
    """A verdict in a few words, such as "quota structured stop" or "network hint retry"."""
    return f"{verdict.kind} {verdict.evidence}{' stop' * verdict.stop}{' retry' * verdict.retryable}"
