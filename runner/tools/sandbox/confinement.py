"""The limits that a process inside bubblewrap puts on itself, for good, before it runs any code.

Namespaces hide things but count nothing. The limit on memory is for each process, and the one on processes does not
bind root, so the code gets one process with one thread.
"""

import ctypes
import errno
import os
import resource
import struct

_MACHINES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""The column of `_REFUSED`, and the kernel's name for the calling convention."""
_REFUSED = {
    # more processes or threads
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    "io_uring_setup": (425, 425),
    # memory that the limit does not count
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    # what namespaces leave shared: some kinds of socket, and the user's keyring
    "socket": (41, 198),
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "request_key": (249, 218),
    # ways round this filter, or to new privileges
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
_LOAD, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x15, 0x35, 0x06
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM
_NUMBER_AT, _CONVENTION_AT, _FIRST_X32_NUMBER = 0, 4, 0x40000000
_PR_SET_SECCOMP, _SECCOMP_MODE_FILTER = 22, 2


def confine(seconds: float, memory: int) -> None:
    _refuse_calls()
    _lower(resource.RLIMIT_CORE, 0)
    _lower(resource.RLIMIT_NOFILE, 64)
    _lower(resource.RLIMIT_CPU, int(seconds) + 2)
    _lower(resource.RLIMIT_AS, memory)


def _lower(limit: int, value: int) -> None:
    _, most = resource.getrlimit(limit)
    value = value if most == resource.RLIM_INFINITY else min(value, most)
    resource.setrlimit(limit, (value, value))


def _refuse_calls() -> None:
    if (machine := os.uname().machine) not in _MACHINES:
        raise SystemExit(f"system calls cannot be filtered on {machine}")
    rules = _filter(*_MACHINES[machine])
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
    program = struct.pack("HP", len(rules), ctypes.addressof(code))
    if ctypes.CDLL(None).prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program):
        raise SystemExit("the kernel does not filter system calls")


def _filter(column: int, convention: int) -> list[tuple[int, int, int, int]]:
    """Classic BPF: an operation, how many rules to skip if true and if false, and a value."""
    refuse = (_RETURN, 0, 0, _REFUSE)
    rules = [(_LOAD, 0, 0, _CONVENTION_AT), (_IF_EQUAL, 1, 0, convention), refuse]
    rules += [(_LOAD, 0, 0, _NUMBER_AT), (_IF_AT_LEAST, 0, 1, _FIRST_X32_NUMBER), refuse]
    for numbers in _REFUSED.values():
        if (number := numbers[column]) is not None:
            rules += [(_IF_EQUAL, 0, 1, number), refuse]
    return [*rules, (_RETURN, 0, 0, _ALLOW)]
