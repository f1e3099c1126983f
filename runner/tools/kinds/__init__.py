"""One module for each kind of tool, named after the kind and imported when a workflow first uses it.

Each has `async def open_tools(name, spec, context, scope) -> list[Action]`. Modules named `KIND_*` are its helpers.
"""
