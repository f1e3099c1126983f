"""One module per kind of tool. Each has `async def open_tools(name, spec, host)`."""
