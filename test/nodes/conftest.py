"""The real nodes as processes, with a camera that the test holds objects in front of."""

import os
import shutil
import threading
import time
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter

from ebll_ros.images.drawn import draw_background, draw_object, object_name
from ebll_ros.nodes.common.threaded import within
from ebll_ros.simulation.camera import SimulatedCamera
from ebll_ros.simulation.stack import Stack
from ebll_ros.store.store import Store

PATIENCE = 120
QUICK = {"engine": "onnxruntime", "precision": "fp32", "epochs": 1, "views": 2}


class Robot:
    def __init__(self, stack):
        self.stack, self.client, self.ros = stack, stack.client, stack.client.ros
        self.store = Store(stack.store)
        self.rng = np.random.default_rng(1)
        self.health = {}
        self._camera = None
        self.ros.subscribe(DiagnosticArray, "/diagnostics", self._on_health, 50)

    @property
    def camera(self):
        if not self._camera:
            self._camera = SimulatedCamera(self.ros)
            self._camera.connect()
        return self._camera

    def view(self, index, size=(160, 120)):
        if index is None:
            return draw_background(self.rng, size)
        return draw_object(index, self.rng, size)

    def until(self, found, what="the nodes"):
        return self.ros.until(found, PATIENCE, what)

    def named(self, index):
        """The share of new views for which the best guess is right."""
        guesses = [self.camera.show(self.view(index)).guess for _ in range(20)]
        return guesses.count(object_name(index)) / len(guesses)

    def serves(self, version):
        """Wait until the classifier answers with that version."""
        check = within(PATIENCE, f"Version {version} never served.")
        while self.camera.show(self.view(None)).recognition.version != version:
            check()
            time.sleep(0.05)

    @contextmanager
    def filming(self, index):
        """Keep an object in view. Gives the answers; a frame with none fails the test."""
        camera, answers, errors, stop = self.camera, [], [], threading.Event()

        def film():
            try:
                while not stop.wait(0.04):
                    answers.append(camera.show(self.view(index)))
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=film)
        thread.start()
        try:
            yield answers
        finally:
            stop.set()
            thread.join()
        assert not errors

    def teach(self, index, trained=True, **options):
        with self.filming(index):
            ticket = self.client.teach(object_name(index), **options)
            self.client.wait(ticket, trained=trained, timeout=PATIENCE)
        return ticket

    def reaches(self, ticket, state):
        def found():
            status = self.client.status(ticket)
            assert not status or status.state == state or not status.ended, status
            return status if status and status.state == state else None

        return self.until(found, state.name)

    def set(self, node, **values):
        """As `ros2 param set`. Gives the reasons for any refusal."""
        ours = self.ros.node
        client = ours.call_soon(lambda: ours.create_client(SetParameters, f"{node}/set_parameters"))
        parameters = [Parameter(name, value=v).to_parameter_msg() for name, v in values.items()]
        request = SetParameters.Request(parameters=parameters)
        response = ours.call(client.result(), request, within(PATIENCE, "No answer."), again=2)
        return [result.reason for result in response.results if not result.successful]

    def diagnosis(self, part, found):
        """Wait for a new line of /diagnostics that `found` likes, given its message and values."""
        name = f"{self.stack.namespace}/{part}"
        self.health.pop(name, None)
        self.until(lambda: name in self.health and found(*self.health[name]), name)
        return self.health[name]

    def spooled(self):
        """Unlike `rglob`, `os.walk` skips a folder that is deleted while it looks."""
        return [name for _, _, names in os.walk(self.store.spool) for name in names]

    def _on_health(self, message):
        for status in message.status:
            self.health[status.name] = status.message, {kv.key: kv.value for kv in status.values}


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    """`with running(store, **parameters) as robot`, on a copy of the store."""

    @contextmanager
    def run(store, names=("classifier", "learner", "manager"), large_buffers=False, **parameters):
        copy = shutil.copytree(store, tmp_path_factory.mktemp("robot") / "store")
        with ExitStack() as undo:
            stack = undo.enter_context(Stack(copy, QUICK | parameters, names, large_buffers))
            try:
                yield Robot(stack)
            finally:
                started = {*names, *stack.processes}
                stack.stop()
                logs = "".join(stack.log(name) for name in sorted(started))
                print(logs)
            assert "Traceback" not in logs

    return run
