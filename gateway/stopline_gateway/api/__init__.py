"""The HTTP API: a module for each group of routes, and the plumbing that they share."""
