"""Kafka's clients in a chaos run: the programs, their history, and its checker."""
