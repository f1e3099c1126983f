"""The irreversible limits that the process inside bubblewrap puts on itself before it runs any untrusted code.

Namespaces isolate a process, but do not limit its resources. The memory limit applies to each process separately, and
the limit on the number of processes does not apply to root, so the code is restricted to one process with one thread.

This module runs inside the sandbox, so it must not import from `runner`.
"""

import ctypes
import errno
import os
import resource
import struct

_MAX_OPEN_FILES = 64
_CPU_GRACE_SECONDS = 2

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}
"""For each machine type, its column in `_BLOCKED_SYSCALLS` and the kernel's AUDIT_ARCH value."""
_BLOCKED_SYSCALLS = {
    # Start more processes or threads.
    "clone": (56, 220),
    "clone3": (435, 435),
    "fork": (57, None),
    "vfork": (58, None),
    "io_uring_setup": (425, 425),
    # Allocate memory that the limit does not count.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    "msgget": (68, 186),
    "semget": (64, 190),
    "shmget": (29, 194),
    # Reach what namespaces leave shared: some kinds of socket, and the user's keyring.
    "socket": (41, 198),
    "add_key": (248, 217),
    "keyctl": (250, 219),
    "request_key": (249, 218),
    # Bypass this filter, or gain new privileges.
    "process_vm_writev": (311, 271),
    "ptrace": (101, 117),
    "unshare": (272, 97),
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
}
"""System call numbers on x86_64 and on aarch64. None means that the call does not exist there."""

_Instruction = tuple[int, int, int, int]
"""A classic BPF instruction: the opcode, how many instructions to skip if true and if false, and the operand."""
_BPF_LOAD = 0x20
_BPF_JUMP_IF_EQUAL = 0x15
_BPF_JUMP_IF_AT_LEAST = 0x35
_BPF_RETURN = 0x06

_PR_SET_SECCOMP = 22
_SECCOMP_MODE_FILTER = 2
_SECCOMP_RET_ALLOW = 0x7FFF0000
_SECCOMP_RET_ERRNO = 0x00050000
_SYSCALL_NUMBER_OFFSET = 0
_ARCHITECTURE_OFFSET = 4
_FIRST_X32_SYSCALL = 0x40000000


def confine(seconds: float, memory_bytes: int) -> None:
    """Block dangerous system calls, and limit the resources of the current process."""
    _install_seccomp_filter()
    _lower_limit(resource.RLIMIT_CORE, 0)
    _lower_limit(resource.RLIMIT_NOFILE, _MAX_OPEN_FILES)
    _lower_limit(resource.RLIMIT_CPU, int(seconds) + _CPU_GRACE_SECONDS)
    _lower_limit(resource.RLIMIT_AS, memory_bytes)


def _lower_limit(limit: int, value: int) -> None:
    _, hard_limit = resource.getrlimit(limit)
    if hard_limit != resource.RLIM_INFINITY:
        value = min(value, hard_limit)
    resource.setrlimit(limit, (value, value))


def _install_seccomp_filter() -> None:
    machine = os.uname().machine
    if machine not in _ARCHITECTURES:
        raise SystemExit(f"system calls cannot be filtered on {machine}")
    instructions = _build_filter(machine)
    packed = b"".join(struct.pack("HBBI", *instruction) for instruction in instructions)  # struct sock_filter[]
    buffer = ctypes.create_string_buffer(packed)
    program = struct.pack("HP", len(instructions), ctypes.addressof(buffer))  # struct sock_fprog
    status = ctypes.CDLL(None).prctl(_PR_SET_SECCOMP, ctypes.c_ulong(_SECCOMP_MODE_FILTER), program)
    if status != 0:
        raise SystemExit("the kernel does not filter system calls")


def _build_filter(machine: str) -> list[_Instruction]:
    column, audit_arch = _ARCHITECTURES[machine]
    deny = (_BPF_RETURN, 0, 0, _SECCOMP_RET_ERRNO | errno.EPERM)
    allow = (_BPF_RETURN, 0, 0, _SECCOMP_RET_ALLOW)
    instructions = [
        # Deny calls through another architecture's ABI or the x32 ABI, which number their calls differently.
        (_BPF_LOAD, 0, 0, _ARCHITECTURE_OFFSET),
        (_BPF_JUMP_IF_EQUAL, 1, 0, audit_arch),
        deny,
        (_BPF_LOAD, 0, 0, _SYSCALL_NUMBER_OFFSET),
        (_BPF_JUMP_IF_AT_LEAST, 0, 1, _FIRST_X32_SYSCALL),
        deny,
    ]
    for numbers in _BLOCKED_SYSCALLS.values():
        number = numbers[column]
        if number is not None:
            instructions += [(_BPF_JUMP_IF_EQUAL, 0, 1, number), deny]
    instructions.append(allow)
    return instructions
