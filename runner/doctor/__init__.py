"""`runner doctor`: checks whether models, keys, the sandbox and the extras work on this machine."""
