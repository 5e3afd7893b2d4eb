"""The public classes whose calls block."""
