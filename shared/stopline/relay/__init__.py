"""The relay: a proxy to model providers that reads what they send back."""
