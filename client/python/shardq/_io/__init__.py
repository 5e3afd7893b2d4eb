"""Drives the core: its sockets, its thread, and its part in a process's forks and exit."""
