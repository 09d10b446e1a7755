"""Carrying runs: the agents, the queue, and taking over from a gateway that died."""
