"""Prints the time of whole Python calls on the host heap of one PE, where the C library's part is negligible."""

import importlib.util
import timeit

import numpy as np

import kshmem

CALLS = {
    "put": "kshmem.put(dest, source, 0)",
    "get": "kshmem.get(dest, source, 0)",
    "put_signal": "kshmem.put_signal(dest, source, word, 1, 0)",
    "wait_until": "kshmem.wait_until(word, '==', 1)",
    "atomic_fetch_op": "kshmem.atomic_fetch_op(word, 0, 0)",
    "all_reduce": "kshmem.all_reduce(dest, source)",
    "barrier": "kshmem.barrier()",
}
REPEATS = 200  # a run must be shorter than a time slice

views = {"kshmem.Array": lambda array: array, "NumPy": np.asarray}
if importlib.util.find_spec("torch"):
    import torch

    views["PyTorch"] = torch.from_dlpack

kshmem.init()
arrays = {name: kshmem.zeros(1, "int64") for name in ("dest", "source", "word")}
print(f"{'microseconds':16}", *(f"{name:>13}" for name in views))
for name, call in CALLS.items():
    scopes = [{"kshmem": kshmem} | {key: view(array) for key, array in arrays.items()} for view in views.values()]
    times = [min(timeit.repeat(call, globals=scope, number=REPEATS, repeat=250)) / REPEATS for scope in scopes]
    print(f"{name:16}", *(f"{1e6 * time:13.2f}" for time in times))
