"""Serve a small real model on loopback while a command runs: python scripts/local_model.py COMMAND...

The command finds the server's URL in $LOCAL_MODEL_URL. With no command, the server runs until Ctrl-C.
"""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
CACHE = Path(__file__).resolve().parents[1] / ".cache" / "models"
START_SECONDS = 120
INSTALL = """llama-server is not on PATH, and LLAMA_SERVER does not name it. Install llama.cpp, for example:
  micromamba create -y -p .cache/llama -c conda-forge 'llama.cpp=*=cpu*'
  export LLAMA_SERVER=$PWD/.cache/llama/bin/llama-server"""


def model_file() -> Path:
    target = CACHE / f"{MODEL.split('/')[1]}.gguf"
    if not target.exists():
        from huggingface_hub import hf_hub_download
        from to_gguf import FILES, convert

        for name in FILES:
            hf_hub_download(MODEL, name, local_dir=target.with_suffix(""))
        convert(target.with_suffix(""), target)
    return target


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def wait_until_ready(server: subprocess.Popen[bytes], port: int, log: Path) -> None:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with suppress(OSError):
            connection = HTTPConnection("127.0.0.1", port, timeout=5)
            connection.request("GET", "/health")
            if connection.getresponse().status == 200:
                return
        time.sleep(0.2)
    sys.exit(f"llama-server did not start. See {log}.")


def main(command: list[str]) -> int:
    program = shutil.which(os.environ.get("LLAMA_SERVER") or "llama-server") or sys.exit(INSTALL)
    model, port, log = model_file(), free_port(), CACHE / "server.log"
    url = f"http://127.0.0.1:{port}/v1"
    threads = str(max(1, (os.cpu_count() or 2) // 2))
    options = ["--host", "127.0.0.1", "--port", str(port), "-t", threads, "-c", "4096", "-np", "1", "--cache-ram", "0"]
    with log.open("wb") as output:
        environment = os.environ | {"MKL_NUM_THREADS": threads}
        server = subprocess.Popen([program, "-m", model, *options], stdout=output, stderr=output, env=environment)
    try:
        wait_until_ready(server, port, log)
        print(f"{MODEL} is served at {url}", file=sys.stderr)
        return subprocess.call(command, env=os.environ | {"LOCAL_MODEL_URL": url}) if command else server.wait()
    except KeyboardInterrupt:
        return 1
    finally:
        server.terminate()
        server.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
