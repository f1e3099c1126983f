"""Start processes by forking one that has already imported the slow libraries. The MCP SDK alone takes a second."""

import multiprocessing

FORK_SERVER = multiprocessing.get_context("forkserver")
FORK_SERVER.set_forkserver_preload(["mcp.server.mcpserver", "uvicorn", "pytest", "runner.runtime.lifecycle"])
