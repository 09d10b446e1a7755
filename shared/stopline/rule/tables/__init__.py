"""All that the rule knows about providers. docs/rules.md is generated from these tables."""
