"""Faults on real processes under recorded load, and the checker that judges the record."""
