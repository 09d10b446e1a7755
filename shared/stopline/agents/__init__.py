"""One package for each agent, the catalog that lists them, and what they all share."""
