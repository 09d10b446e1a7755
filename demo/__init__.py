"""`make demo`: real OpenCode and the real gateway, in front of a simulated provider."""
