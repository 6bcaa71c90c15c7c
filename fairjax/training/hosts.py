"""Several processes that train as one: joining them, and keeping them in agreement. Host 0 is the leader."""

import atexit
import contextlib
import functools
import ipaddress
import json
import logging
import os
import re
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh

from fairjax.data.experiment import Part
from fairjax.errors import InputError, RunError, check_range, exit_status, is_out_of_memory
from fairjax.files import to_plain
from fairjax.training.devices import from_rows, replicated

HEARTBEAT_SECONDS = 60
_PARTING_SECONDS = 5
_logger = logging.getLogger(__name__)


def is_leader() -> bool:
    """Whether this is host 0. It writes every file, except that all hosts write a checkpoint together."""
    return jax.process_index() == 0


def own_part() -> Part:
    return Part(jax.process_index(), jax.process_count())


def is_lost_contact(error: BaseException) -> bool:
    """Whether a collective failed. XLA has no exception class for that, so this goes by the message."""
    quotes_input = isinstance(error, InputError | RunError | OSError)  # A path may have NCCL in it.
    return not quotes_input and not is_out_of_memory(error) and bool(re.search(r"\b(Gloo|NCCL) ", str(error)))


def share(value: Any) -> list[Any]:
    """Waits for all hosts, and returns each one's value, which JSON must be able to hold."""
    if jax.process_count() == 1:
        return [value]
    text = json.dumps(value).encode()
    # The length is padded to a power of two, because each new length compiles a new program.
    length = max(256, 1 << int(multihost_utils.process_allgather(np.int32(len(text))).max()).bit_length())
    texts = multihost_utils.process_allgather(np.frombuffer(text.ljust(length), np.uint8))
    return [json.loads(row.tobytes()) for row in texts]


def check_same(**things: Any) -> None:
    """Refuses hosts that disagree on any of these."""
    first, *others = share(to_plain(things))
    for index, theirs in enumerate(others, 1):
        for name in things:
            if theirs[name] != first[name]:
                raise InputError(f"The {name} of host {index} differs from that of host 0. Give all hosts the same.")


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Waits for all hosts at the end of the block. An `InputError` on one host is raised on all."""
    try:
        yield
    except InputError as error:
        share(str(error))
        raise
    for index, message in enumerate(share(None)):
        if message:
            raise InputError(f"On host {index}: {message}")


class Poll:
    """A vote among the hosts. Its answer is read at the next call, so the devices never wait for it."""

    def __init__(self, mesh: Mesh, *first_answer: int) -> None:
        """All hosts must construct it at about the same time, or connecting their devices times out."""
        self._mesh = mesh
        self._highest = jax.jit(functools.partial(jax.numpy.max, axis=0), out_shardings=replicated(mesh))
        self._answer = None if jax.process_count() == 1 else self._ask(first_answer)

    def _ask(self, numbers: tuple[int, ...]) -> jax.Array:
        votes = np.tile(np.array(numbers, np.int32), (len(self._mesh.local_devices), 1))
        return self._highest(from_rows(self._mesh, votes))

    def __call__(self, *numbers: int) -> list[int]:
        """Returns the highest of each number over all hosts, as of the last call. A host alone gets its own back."""
        if self._answer is None:
            return list(numbers)
        earlier, self._answer = self._answer, self._ask(numbers)
        return earlier.tolist()


def _bind_address(coordinator: str, index: int) -> str:
    """Returns the one address at which host 0 listens. JAX's connections have no authentication."""
    name, _, port = coordinator.rpartition(":")
    if not name or not port.isdecimal() or not 0 < int(port) < 65536:
        raise InputError(f"--coordinator is {coordinator!r}, but must be the first host and a port, as in node1:29500.")
    name = name.strip("[]")
    try:
        found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot find the host {name!r} of --coordinator: {error}.") from error
    family, _, _, _, (address, *_) = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    if ipaddress.ip_address(address).is_loopback and name not in (address, "localhost"):
        raise InputError(
            f"Here {name} stands for {address}, which other machines cannot reach. Give --coordinator the first "
            "host's address on their network, or localhost if all hosts are on this machine."
        )
    if index == 0:
        try:  # JAX crashes on a port that is taken.
            socket.create_server((str(address), int(port)), family=family).close()
        except OSError as error:
            raise InputError(
                f"Cannot listen at {coordinator}: {error.strerror}. Choose another port, or an address of this machine."
            ) from error
    return f"[{address}]:{port}" if family == socket.AF_INET6 else f"{address}:{port}"


def _exit_at_once(status: int) -> None:
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _part_after(error: BaseException) -> None:
    """Leaves after an error. JAX's shutdown waits for all hosts, so if the others go on, this exits without it."""
    parting = threading.Thread(target=jax.distributed.shutdown, daemon=True)
    parting.start()
    parting.join(_PARTING_SECONDS)
    if parting.is_alive():
        atexit.register(_exit_at_once, exit_status(error))


@contextlib.contextmanager
def joined(coordinator: str | None, count: int | None, index: int) -> Iterator[None]:
    """Makes this process host `index` of `count` for the block. It must come before any use of a device."""
    if count is None:
        if coordinator is not None:
            raise InputError("--coordinator needs --hosts=N, the number of processes that train together.")
        count = 1
    check_range("--hosts", count, at_least=1)
    check_range("--host-index", index, at_least=0, below=count)
    if count == 1:
        yield
        return
    if coordinator is None:
        raise InputError("Several hosts need --coordinator=HOST:PORT, the address of the one with --host-index=0.")
    address = _bind_address(coordinator, index)
    on_ctrl_c = signal.signal(signal.SIGINT, signal.SIG_DFL)  # Python's handler could not run during the wait.
    _logger.info(f"Host {index} of {count} is waiting for the others at {coordinator}.")
    jax.config.update("jax_enable_preemption_service", False)  # It would take SIGTERM from the loop.
    jax.distributed.initialize(
        coordinator,
        count,
        index,
        cluster_detection_method="deactivate",
        coordinator_bind_address=address,
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
    )
    signal.signal(signal.SIGINT, on_ctrl_c)
    try:
        share(None)  # Connections time out if hosts first use them far apart in time, as after reading the data.
        yield
    except BaseException as error:
        _part_after(error)
        if is_lost_contact(error):
            cause = str(error).partition("\n")[0]
            raise RunError(f"Lost contact with another host ({cause}). Start all hosts again to resume.") from error
        raise
    jax.distributed.shutdown()
