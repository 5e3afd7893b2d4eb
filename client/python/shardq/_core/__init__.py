"""Everything that a client decides: where a request goes, when it is repeated, and its verdict.

The core does no I/O, starts no thread and reads no clock of its own. It is given a clock and a
Network, and runs on one thread, so it needs no lock. The few methods that other threads may call
say so.
"""
