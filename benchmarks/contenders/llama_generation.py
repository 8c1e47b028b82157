"""llama.cpp's server on loopback, with as many requests in flight as it has slots."""

import atexit
import contextlib
import json
import socket
import subprocess
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from benchmarks.job import Job, Rows, Work, measure


def prepare(job: Job) -> Work:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    slots, longest = job.options["slots"], max(len(prompt) + len(answer) for prompt, answer in job.rows) + 64
    flags = f"--port {port} --parallel {slots} --ctx-size {slots * longest} --threads {torch.get_num_threads()}"
    command = [job.options["server"], "--model", job.options["gguf"], *flags.split(), *job.options["flags"].split()]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    atexit.register(server.kill)

    def answer(row: tuple[list[int], list[int]]) -> Any:
        fields = {"prompt": row[0], "n_predict": len(row[1]), "temperature": 0, "top_k": 1, "return_tokens": True}
        body = json.dumps(fields | {"ignore_eos": not job.stops}).encode()
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/completion", body) as reply:
            return [token for token in json.load(reply)["tokens"] if token not in job.stops], False

    while server.poll() is None:
        with contextlib.suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
            break
        time.sleep(0.2)

    def generate(rows: Rows) -> Any:
        with ThreadPoolExecutor(slots) as pool:
            return list(pool.map(answer, rows))

    return generate


if __name__ == "__main__":
    measure(prepare)
