"""Reading what people saved: a pasted error, or a log as if its run were happening now."""
