"""Runs Python code on several PEs, for the tests."""

import functools
import importlib
import os
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import kshmem

OSHRUN = str(Path(kshmem.get_library_dir()).parent / "bin" / "oshrun")
TIMEOUT = float(os.environ.get("KSHMEM_TEST_TIMEOUT", 120))

# Settings for `env`.
EMULATED = {"KSHMEM_PLATFORM": "cpu"}
OVER_TCP = {"KSHMEM_PATH": "proxy", "KSHMEM_TRANSPORT": "ofi:tcp", "FI_TCP_IFACE": "lo"}

_ENVIRONMENT = {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl": "self,vader",
    "OMPI_MCA_pml": "ob1",
    "KSHMEM_ID_INTERFACE": "lo",
    "GLOO_SOCKET_IFNAME": "lo",
    "OMP_NUM_THREADS": "1",
}


def start(command, env=None):
    """Starts a command in a session of its own, with stderr joined to stdout."""
    return subprocess.Popen(
        [str(word) for word in command],
        env={**os.environ, **_ENVIRONMENT, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )


def finish(process, status=0):
    """Returns what it has printed. It must end in time with that status, or with None in any way but success."""
    try:
        output = process.communicate(timeout=TIMEOUT)[0]
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
        raise AssertionError(f"it has not ended:\n{process.communicate(timeout=TIMEOUT)[0]}") from None
    as_expected = process.returncode != 0 if status is None else process.returncode == status
    assert as_expected, f"it has ended with status {process.returncode}:\n{output}"
    return output


def python(program, *arguments):
    """The command for a program, which is a Path or its text."""
    words = [program] if isinstance(program, Path) else ["-c", textwrap.dedent(program)]
    return [sys.executable, *words, *arguments]


def run(program, *arguments, pes=2, env=None, status=0):
    """Runs a program under oshrun, and returns what it has printed."""
    return finish(start([OSHRUN, "-n", pes, *python(program, *arguments)], env), status)


def on_pes(pes=2, env=None, init=True):
    """Makes a test's body run on PEs, between init and finalize.

    Its parameters must be literals. One that is named `env` also adds to the PEs' settings.
    """

    def decorate(body):
        @functools.wraps(body)
        def test(**parameters):
            file = Path(body.__code__.co_filename)
            settings = {**(env or {}), **parameters.get("env", {})}
            call = f"import pes; pes._run_body({file.stem!r}, {body.__name__!r}, {parameters!r}, {init})"
            output = run(f"import sys; sys.path.insert(0, {str(file.parent)!r}); {call}", pes=pes, env=settings)
            assert output.count("the body has run") == pes, output

        return test

    return decorate


def _run_body(module, name, parameters, init):
    body = getattr(importlib.import_module(module), name).__wrapped__
    if init:
        kshmem.init()
    body(**parameters)
    kshmem.finalize()
    os.write(1, b"the body has run\n")
