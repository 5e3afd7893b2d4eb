"""Chaos at two sites and between them, while `shardq mirror` keeps copies of the queues."""
