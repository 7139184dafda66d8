"""A run's settings, what MODEL names, and the studies and audits that are made of them."""
