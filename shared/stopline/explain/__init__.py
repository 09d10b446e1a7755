"""Reading a saved log as if its run were happening now."""
