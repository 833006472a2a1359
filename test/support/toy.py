"""A network small enough to write by hand, so that stores and jobs can be tested without torch.

It averages a picture over a 4 x 4 grid and rotates those 48 numbers. Its training picks another
rotation, so statistics that are out of step with their network give wrong answers.
"""

import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnx.parser

from ebll_ros.engines.autotune.engine import REFERENCE
from ebll_ros.engines.graph import save_graph
from ebll_ros.images.frame import Annotation, Frame
from ebll_ros.jobs.collect import collect
from ebll_ros.jobs.job import Job, Request, Status
from ebll_ros.jobs.scheduler import JobScheduler, check_request
from ebll_ros.perception.recognizer import Recognizer
from ebll_ros.readout.memory import LabelMemory
from ebll_ros.readout.readout import PICTURE
from ebll_ros.readout.statistics import ClassStatistics, Drift
from ebll_ros.registry.registry import ModelRegistry
from ebll_ros.settings.model import Architecture
from ebll_ros.settings.serving import AnswerSettings
from ebll_ros.store.catalog import Catalog
from ebll_ros.store.manifest import Manifest, Origin
from ebll_ros.store.model_state import ModelState
from ebll_ros.store.spool import JobSpec, Spool
from ebll_ros.store.store import Store
from ebll_ros.store.writer import Writer
from ebll_ros.training.process import starting_point
from ebll_ros.training.update import Update

SIZE, DIMENSION = 32, 48
_GRAPH = """<ir_version: 8, opset_import: ["" : 17]>
toy (uint8[N, 32, 32, 3] images)
    => (float[N, 48] embedding, float[N, 4, 4, 3] cells, float[N, 1, 1, 48] last_map)
    <float middle = {128}, int64[2] axes = {1, 2}> {
    pixels = Cast<to = 1>(images)
    planes = Transpose<perm = [0, 3, 1, 2]>(pixels)
    squares = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(planes)
    cells = Transpose<perm = [0, 2, 3, 1]>(squares)
    flat = Flatten(squares)
    centred = Sub(flat, middle)
    embedding = MatMul(centred, rotation)
    last_map = Unsqueeze(embedding, axes)
}"""


def picture(thing, view=0):
    """One view of object number `thing`: its own pattern of colours, a little changed."""
    cells = np.random.default_rng(thing).uniform(30, 225, (4, 4, 3))
    cells += np.random.default_rng([thing, view]).normal(0, 8, cells.shape)
    return cells.clip(0, 255).astype(np.uint8).repeat(8, 0).repeat(8, 1)


def request(task, things, count=10, **options):
    """`things` maps each label to an object's number. The label "" is the background."""
    frames = [
        Frame(picture(thing, view), f"{label}/{view}", Annotation(label, background=not label))
        for label, thing in things.items()
        for view in range(count)
    ]
    return Request(task, frames, **options)


def cache_graph(store, model):
    graph = onnx.parser.parse_model(_GRAPH)
    rotation = onnx.numpy_helper.from_array(model.parts["network.1"]["rotation"], "rotation")
    graph.graph.initializer.append(rotation)
    save_graph(store, model, graph.SerializeToString())


def run_child(module, arguments, progress, check, silence_limit, must_wait=None):
    """Takes the place of the two children that need torch."""
    store = Store(arguments[0])
    if module.endswith("init_store"):
        _draft(store)
    else:
        progress("training", 1, 2)
        check()
        train(store, arguments[1], arguments[2])


def _draft(store):
    parts = {
        "network.0": {"never trained": np.arange(100, dtype=np.float32)},
        "network.1": {"rotation": np.eye(DIMENSION, dtype=np.float32)},
    }
    model = ModelState(
        Architecture(backbone="toy", image_size=SIZE),
        parts,
        LabelMemory({PICTURE: ClassStatistics.empty(DIMENSION)}),
    )
    cache_graph(store, model)
    Manifest(
        origin=Origin(kind="initial"),
        founding={"image_size": SIZE},
        architecture=model.architecture,
        catalog=model.catalog,
        parts={name: store.blobs.put_arrays(arrays) for name, arrays in parts.items()},
        statistics=store.blobs.put_arrays(model.statistics.to_arrays()),
    ).write(store.initial_manifest_file)


def train(store, job, method="ebll", spoil=lambda update: update):
    spool, version = Spool(store, job), store.version(store.pointer().staged)
    model, lesson = starting_point(store, version.manifest, spool)
    identity = np.eye(DIMENSION, dtype=np.float32)
    turn = np.linalg.qr(np.random.default_rng(version.number).normal(size=identity.shape))[0]
    turn = identity if method == "frozen" else turn.astype(np.float32)
    rotation = model.parts["network.1"]["rotation"] @ turn
    cells = np.stack(lesson.images).reshape(-1, 4, 8, 4, 8, 3).mean((2, 4)).transpose(0, 3, 1, 2)
    features = (cells.reshape(-1, DIMENSION) - 128) @ rotation
    parts = {
        "network.1": {"rotation": rotation},
        f"head.{lesson.task}": {"labels": np.unique(lesson.labels), "weight": identity[:1]},
    }
    drift = Drift(turn, np.zeros(DIMENSION, np.float32), 0 * identity)
    memory = LabelMemory({PICTURE: ClassStatistics.of(features, lesson.labels)})
    update = spoil(Update(parts, memory).with_drift(PICTURE, drift))
    cache_graph(store, update.apply(model))
    update.starting_from(version.manifest).save(spool.update_file(method))


def spooled(store, asked):
    """Collect a request as a job would, and stop there. Gives the job's ID."""
    spool = Spool(store, uuid.uuid4().hex[:12])
    task, lesson, training = check_request(asked, {"find_objects": False})
    spool.create(JobSpec(task=task, rollbacks=store.pointer().rollbacks, settings=training))
    job = Job(spool, lesson, training, Status(spool.job, task, training.method), lambda _: None)
    collect(job, asked, SIZE, Catalog(), lambda: None).write(spool.batch_file(1))
    return spool.job


def answers(store, things, guessing=True):
    """What a classifier that starts now calls a new view of each object. A stranger may be ""."""
    recognizer = Recognizer(store, store.open_live()[0], REFERENCE)
    views = [picture(thing, 10**6) for thing in things]
    found = recognizer.recognise(views, AnswerSettings())
    return [each.label if guessing or each.known else "" for each in found]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.002)


class Robot:
    """A registry and a job scheduler on one store, as the manager and the learner hold them."""

    def __init__(self, path, prepare=None, background_scoring=False, **values):
        # A toy training turns every feature, which the gate would take for damage.
        values = {"gate_resemblance": 0, "find_objects": False, **values}
        self.store, self.values, self._prepare = Store(path), values, prepare
        self._background = background_scoring
        self.manager = ThreadPoolExecutor(8)
        self.replies = []
        self.open()

    def open(self):
        self.writer = Writer(self.store)
        self.registry = ModelRegistry(
            self.writer, self.values, self._prepare, background_scoring=self._background
        )
        self.registry.create()
        self.scheduler = JobScheduler(
            self.store, lambda: self.values, lambda *args: self.submit(*args), lambda status: None
        )

    def close(self):
        self.scheduler.close()
        wait_until(lambda: all(reply.done() for reply in self.replies))
        self.writer.close()

    def submit(self, job, method, check):
        """As over a service: the manager goes on when the learner stops waiting."""
        reply = self.manager.submit(self.registry.submit, job, method)
        self.replies.append(reply)
        wait_until(lambda: check() or reply.done())
        return reply.result()

    def start(self, task, things, until, **options):
        """Gives the job once this request has brought it to the state `until`, or to its end."""
        job, number = self.scheduler.start(request(task, things, **options))
        wait_until(
            lambda: job.done.is_set() or (job.status.request, job.status.state) == (number, until)
        )
        return job

    def teach(self, task, things, **options):
        return self.start(task, things, None, **options).status

    def finish(self):
        self.scheduler.training_queue.paused.clear()
        wait_until(lambda: not self.scheduler.jobs())

    def live(self):
        return self.store.open_live()[0]

    def frames(self):
        """How many frames the live statistics count for each label."""
        model = self.live().model
        return {name: model.statistics.frames(key) for key, name in model.catalog.labels.items()}
