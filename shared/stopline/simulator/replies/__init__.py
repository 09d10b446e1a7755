"""How each wire writes a model's reply."""
