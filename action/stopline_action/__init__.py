"""The `stopline` command: one run, then exit."""
