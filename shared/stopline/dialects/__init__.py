"""One module for each agent: its events in, observations out. No I/O and no clock."""
