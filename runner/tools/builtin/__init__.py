"""The built-in tools.

Each tool has a module of the same name that defines `async def open_call(spec, context, scope)`. That function checks
the tool's settings before the run starts, and returns the async function that makes one call.
"""
