"""The `notebook` fixture: real Jupyter kernels, driven as a front end drives them."""

import ast
import os
import re
import sys
from dataclasses import dataclass, field

import pytest
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import KernelManager
from nbformat.v4 import output_from_msg

# Only a hang takes this long, even on a loaded machine.
PATIENCE_S = 240
_OUTPUTS = ("stream", "display_data", "execute_result", "error")


@dataclass
class Reply:
    """What a front end is left with once a cell has run."""

    content: dict = field(default_factory=dict)  # of the execute_reply
    outputs: list = field(default_factory=list)  # as a saved notebook would hold them
    messages: list = field(default_factory=list)  # every IOPub message, in order

    @property
    def status(self):
        """`ok`, `error`, or `aborted` for a cell queued behind an error."""
        return self.content["status"]

    @property
    def stdout(self):
        return "".join(each.text for each in self._of_type("stream") if each.name == "stdout")

    @property
    def stderr(self):
        return "".join(each.text for each in self._of_type("stream") if each.name == "stderr")

    @property
    def results(self):
        """The text of each `Out[n]`."""
        return [each.data["text/plain"] for each in self._of_type("execute_result")]

    @property
    def displays(self):
        """The MIME bundle of each display."""
        return [each.data for each in self._of_type("display_data")]

    @property
    def tracebacks(self):
        """The text of each traceback, without its colours."""
        joined = ("\n".join(each.traceback) for each in self._of_type("error"))
        return [re.sub(r"\x1b\[[0-9;]*m", "", text) for text in joined]

    def _of_type(self, output_type):
        return [each for each in self.outputs if each.output_type == output_type]


class _ManagerOfThisPython(KernelManager):
    @property
    def kernel_spec(self):
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
        return KernelSpec(argv=argv, language="python")


class Kernel:
    """A kernel that runs in `folder`. It has not loaded the extension."""

    def __init__(self, folder, environment=None):
        self.folder = folder
        environment = dict(os.environ if environment is None else environment)
        # Keeps the developer's own profile and history out of the test.
        environment["IPYTHONDIR"] = str(folder.with_name(folder.name + "-ipython"))
        self._manager = _ManagerOfThisPython()
        self._manager.start_kernel(env=environment, cwd=str(folder))
        self._client = self._manager.client()
        self._client.start_channels()
        self._client.wait_for_ready(timeout=PATIENCE_S)
        self._replies = {}
        self._idle = set()

    @property
    def pid(self):
        return self._manager.provisioner.pid

    def run(self, code):
        """Runs a cell to its end. If it fails, the next cell still runs."""
        return self.wait(self.submit(code, stop_on_error=False))

    def value(self, expression):
        """The value of an expression whose repr is a literal. Leaves no trace in the history."""
        request = self.submit("", silent=True, user_expressions={"it": f"repr({expression})"})
        answer = self.wait(request).content["user_expressions"]["it"]
        assert answer["status"] == "ok", "\n".join(answer["traceback"])
        return ast.literal_eval(ast.literal_eval(answer["data"]["text/plain"]))

    def submit(self, code, **arguments):
        """Queues a cell as Run All does, and returns the request to `wait` for."""
        request = self._client.execute(code, **{"allow_stdin": False, **arguments})
        self._replies[request] = Reply()
        return request

    def wait_for_output(self, request, text):
        """Returns once the running cell has printed `text`."""
        while text not in self._replies[request].stdout:
            assert request not in self._idle, f"the cell ended without printing {text!r}"
            self._read_output()

    def wait(self, request):
        while request not in self._idle:
            self._read_output()
        while not self._replies[request].content:
            message = self._client.get_shell_msg(timeout=PATIENCE_S)
            if (answered := message["parent_header"]["msg_id"]) in self._replies:
                self._replies[answered].content = message["content"]
        return self._replies[request]

    def interrupt(self):
        self._manager.interrupt_kernel()

    def close(self):
        self._client.stop_channels()
        self._manager.shutdown_kernel(now=True)

    def _read_output(self):
        message = self._client.get_iopub_msg(timeout=PATIENCE_S)
        request = message["parent_header"].get("msg_id")
        if request not in self._replies:
            return
        reply, kind, content = self._replies[request], message["msg_type"], message["content"]
        reply.messages.append(message)
        display_id = content.get("transient", {}).get("display_id")
        if kind == "status" and content["execution_state"] == "idle":
            self._idle.add(request)
        elif kind == "clear_output":
            reply.outputs.clear()
        elif kind == "update_display_data":
            for output in reply.outputs:
                if output.get("display_id") == display_id:
                    output.data = content["data"]
        elif kind in _OUTPUTS:
            reply.outputs.append(output_from_msg(message))
            if display_id:
                reply.outputs[-1]["display_id"] = display_id


@pytest.fixture
def notebook(tmp_path_factory):
    """`notebook(environment=None)` starts a kernel in an empty folder of its own."""
    kernels = []

    def start(environment=None):
        kernels.append(Kernel(tmp_path_factory.mktemp("notebook"), environment))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.close()
