"""Every public call, written once.

Each function checks its arguments in the caller's thread, and returns a Call for the core. The
blocking classes make a method of it, and the asyncio classes a coroutine.
"""
