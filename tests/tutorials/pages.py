"""Follow a page of the manual as a reader would. `python pages.py PAGE` does so here, and prints each step's output.

A `yaml` block is saved under the name in its first comment, each line of an `sh` block goes to a shell, and `python`
blocks are the cells of one Jupyter kernel.
"""

import base64
import re
import subprocess
import sys
import tempfile
import urllib.request
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path

from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpec

PATIENCE = 3600  # seconds, which only a broken page waits for


def follow(text, folder, environment=None):
    """Each command or cell with what it printed. A cell's picture is saved as figure.png."""
    with ExitStack() as stack:
        kernel = cache(lambda: _kernel(folder, environment, stack))
        for language, block in re.findall(r"^```(\w*)\n(.*?)^```", text, re.MULTILINE | re.DOTALL):
            if language == "yaml":
                (folder / re.match(r"# (\S+\.yaml)\n", block)[1]).write_text(block)
            elif language == "sh":
                for line in block.replace("\\\n", "").splitlines():
                    yield line, (_served if line.startswith("cyscan ui") else shell)(line, folder, environment)
            elif language == "python":
                yield block, _cell(kernel(), block, folder)
            else:
                assert language == "text", f"nothing runs a block of {language!r}"


def shell(line, folder, environment):
    done = subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, f"{line}\n{done.stdout}{done.stderr}"
    return done.stdout


def _served(line, folder, environment):
    """The page at the address that a server prints."""
    pipes = {"stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(f"exec {line}", shell=True, cwd=folder, env=environment, **pipes) as server:
        try:
            address = next(found[0] for said in server.stderr if (found := re.search(r"http://127\.0\.0\.1\S+", said)))
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with closing(direct.open(address, timeout=PATIENCE)) as page:
                return page.read().decode()
        finally:
            server.terminate()


def _kernel(folder, environment, stack):
    """That of the first Python on the PATH."""
    python = shell("command -v python", folder, environment).strip()
    sockets = stack.enter_context(tempfile.TemporaryDirectory())
    manager = KernelManager(transport="ipc", ip=f"{sockets}/kernel")
    manager._kernel_spec = KernelSpec(argv=[python, "-m", "ipykernel_launcher", "-f", "{connection_file}"])
    manager.start_kernel(cwd=folder, **{"env": environment} if environment else {})
    stack.callback(manager.shutdown_kernel)
    client = manager.client()
    client.start_channels()
    stack.callback(client.stop_channels)
    client.wait_for_ready(PATIENCE)
    return client


def _cell(client, code, folder):
    printed = []

    def show(message):
        content = message["content"]
        data = content.get("data", {})
        printed.append(content.get("text", "") + data.get("text/plain", ""))
        if "image/png" in data:
            (folder / "figure.png").write_bytes(base64.b64decode(data["image/png"]))

    reply = client.execute_interactive(code, output_hook=show, timeout=PATIENCE)["content"]
    assert reply["status"] == "ok", "\n".join(reply["traceback"])
    return "".join(printed)


if __name__ == "__main__":
    for step, output in follow(Path(sys.argv[1]).read_text(), Path.cwd()):
        print(f">>> {step}", output, sep="\n", flush=True)
