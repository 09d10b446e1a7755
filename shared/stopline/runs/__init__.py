"""A run: its limits, state, policy, record, events and supervisor."""
