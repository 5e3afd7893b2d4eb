"""The public classes whose calls are coroutines."""
