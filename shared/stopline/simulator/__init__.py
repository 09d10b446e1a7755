"""A model provider on loopback that fails on request."""

from stopline.simulator.server import create_app, serving

__all__ = ["create_app", "serving"]
