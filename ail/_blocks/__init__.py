"""The blocks. Each is written once, as coroutines, and entered with `with` or `async with`."""
