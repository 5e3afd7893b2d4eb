"""Measures shardq beside its peers on this machine. scripts/bench runs it."""
