"""The rule: payload → signal (`extractor`) → verdict (`classifier`), by what `tables` hold."""
