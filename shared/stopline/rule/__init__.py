"""The rule: payload → signal (`extractor`) → verdict (`classifier`), by `codes` and `wordings`."""
