"""The built-in tools. The module of each has `async def open_call(spec, host, scope)`."""
