"""The `stopline-gateway` service: API, journal, relay, metrics and dashboard."""
