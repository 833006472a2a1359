"""A workstation and two robots that share no folder and cannot import torch, on real DDS."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import public_interface
import pytest
from console_process import console
from playwright.sync_api import expect

from ebll_bench.fleet.camera import CameraProcess
from ebll_ros.errors import EbllError
from ebll_ros.evaluation.box_metrics import box_f1
from ebll_ros.images.drawn import draw_object, object_name
from ebll_ros.images.drawn_rooms import Room
from ebll_ros.jobs.job import Code, State
from ebll_ros.nodes.client.connection import Connection, ServiceError
from ebll_ros.simulation.camera import SimulatedCamera
from ebll_ros.simulation.fleet import ROBOT_NODES, Fleet
from ebll_ros.store.archive import export_archive
from ebll_ros.store.store import Store

PATIENCE = 120
QUICK = {"engine": "onnxruntime", "precision": "fp32", "views": 2}


class Site:
    def __init__(self, fleet, folder):
        self.fleet = fleet
        self.client = fleet.client
        self.robots = fleet.robots
        self.folder = folder
        self.store = Store(fleet.workstation.store)
        self.rng = np.random.default_rng(1)
        self.cameras = {}

    def until(self, found, what="the fleet"):
        return self.fleet.until(found, what, PATIENCE)

    def agrees(self):
        live = self.store.pointer().live
        self.until(lambda: self.client.model().version == live)
        self.until(lambda: set(self.fleet.agreeing()) == self.robots.keys(), f"version {live}")
        return live

    def named(self, robot, index):
        views = (draw_object(index, self.rng, (160, 120)) for _ in range(20))
        guesses = [self.client.classify(x, robot=robot).guesses[0].label for x in views]
        return guesses.count(object_name(index)) / 20

    def answers_again(self, robot):
        deadline = time.monotonic() + PATIENCE
        while self.cameras[robot].answers([0] * 10, None).count(object_name(0)) < 6:
            assert time.monotonic() < deadline
            time.sleep(0.2)

    @contextmanager
    def filming(self, robot, index):
        self.cameras[robot].show(index)
        try:
            yield
        finally:
            self.cameras[robot].stop()

    def collecting(self, robot, index, **options):
        ticket = self.client.teach(object_name(index), robot=robot, **options)
        self.until(lambda: (status := self.client.status(ticket)) and status.frames_seen > 2)
        return ticket

    def teach_in_a_room(self, robot, index, **options):
        """Hold the object up in drawn room 0, and wait for the quick version."""
        with closing(CameraProcess(self.robots[robot], 0)) as camera:
            camera.show(index)
            ticket = self.client.teach(object_name(index), robot=robot, **options)
            self.client.wait(ticket, trained=False, timeout=PATIENCE)
        return ticket

    def boxes_f1(self, robot, views, indices):
        """Of the robot's `objects` topic, for drawn views that each show those objects."""
        machine = self.robots[robot]
        frames = []
        with closing(Connection(machine.namespace, machine.domain_id)) as ros:
            camera = SimulatedCamera(ros)
            camera.connect()
            for view in views:
                # A track's name is averaged over frames, so each view stays until that settles.
                for _ in range(4):
                    objects = camera.find(view.pixels)
                found = [(each.label, each.region) for each in objects]
                truth = list(zip(map(object_name, indices), view.boxes, strict=True))
                frames.append((found, truth))
        return box_f1(frames)

    def ebll(self, *arguments):
        command = [sys.executable, "-m", "ebll_ros.cli.main", arguments[0], self.store.path]
        return subprocess.run([*command, *arguments[1:]], capture_output=True, text=True)


@pytest.fixture(scope="module")
def running_site(taught_store, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    shutil.copytree(taught_store, folder / "store")
    with Fleet(folder, QUICK | {"link_timeout": 8, "data_folders": [str(folder)]}) as fleet:
        site = Site(fleet, folder)
        site.cameras = {x: CameraProcess(fleet.add_robot(x), None) for x in ("left", "right")}
        try:
            site.first = site.agrees()
            yield site
        finally:
            for camera in site.cameras.values():
                camera.close()
        logs = [fleet.workstation.log(name) for name in ("learner", "manager")]
        logs += [robot.log(name) for robot in fleet.robots.values() for name in ROBOT_NODES]
        print(*logs)
    assert "Traceback" not in "".join(logs)


@pytest.fixture
def site(running_site):
    """Training is paused, and afterwards the fleet is back at its first version."""
    site = running_site
    site.client.pause()
    yield site
    for robot in site.robots.values():
        robot.set_link(True)
    site.client.cancel()
    site.client.set_canaries([])
    if site.store.pointer().staged != site.first:
        site.client.rollback(site.first)
    site.agrees()
    site.until(lambda: all(job.ended for job in site.client.jobs()))


def test_new_robots_catch_up_from_an_empty_folder(site):
    for name, robot in site.robots.items():
        replica = Store(robot.store)
        assert (replica.id, replica.open_live()[0].verify()) == (site.store.id, [])
        assert site.named(name, 0) >= 0.9


def test_what_one_robot_is_taught_another_names_first_on_the_canary_and_then_on_all(site):
    assert "right first" in site.ebll("canaries", "right").stdout
    site.client.resume()
    with site.filming("left", 2):
        ticket = site.client.teach(object_name(2), robot="left")
        quick = site.client.wait(ticket, trained=False, timeout=PATIENCE).quick_version
    # Frames leave the robot only during a lesson, so the classifier is the one subscriber again.
    site.until(lambda: site.client.ros.node.count_subscribers("/left/image") == 1)
    site.until(lambda: site.fleet.entries()["right"].version >= quick)
    assert site.named("right", 2) >= 0.8

    status = site.client.wait(ticket, timeout=PATIENCE)
    assert "awaits promotion" in status.message
    site.until(lambda: site.fleet.entries()["right"].version == status.trained_version)
    listed = {each["robot"]: each for each in json.loads(site.ebll("fleet", "--json").stdout)}
    assert (listed["left"]["version"], listed["left"]["canary"]) == (quick, False)
    assert (listed["right"]["engine"], listed["right"]["canary"]) == ("onnxruntime fp32", True)
    assert abs(listed["right"]["last_contact"] - time.time()) < PATIENCE

    site.client.promote()
    assert site.agrees() == status.trained_version
    assert min(site.named(robot, index) for robot in site.robots for index in (0, 2)) >= 0.8
    site.client.rollback(site.first)
    assert site.agrees() == site.first and site.named("left", 2) == 0


@pytest.mark.slow
def test_an_object_that_one_robot_is_shown_gets_a_box_on_another(site, room_store):
    # The site's own network has random weights, and so learns only whole pictures.
    export_archive(Store(room_store).open_live()[0], site.folder / "rooms.ebll")
    site.client.import_model("rooms.ebll")
    site.agrees()
    site.teach_in_a_room("left", 3, frames=12)
    site.agrees()
    views = [Room(room).holding(3, site.rng) for room in range(1, 7)]
    assert site.boxes_f1("right", views, [3]) > 0.7


@pytest.mark.slow
def test_with_all_defaults_each_robot_finds_what_the_other_was_taught(tmp_path):
    with Fleet(tmp_path, {}) as fleet:
        site = Site(fleet, tmp_path)
        for name in ("left", "right"):
            fleet.add_robot(name)
        site.agrees()
        for robot, index in (("left", 0), ("right", 1)):
            status = site.client.wait(site.teach_in_a_room(robot, index))
            assert not [each for each in status.warnings if "segmenter" in each]
            assert site.agrees() == status.trained_version
        views = [Room(room).side_by_side([0, 1], site.rng) for room in range(1, 9)]
        for robot in site.robots:
            assert site.boxes_f1(robot, views, [0, 1]) > 0.85


def test_two_robots_teach_at_once_and_reports_are_split_by_robot(site):
    with site.filming("left", 2), site.filming("right", 3):
        tickets = [site.collecting(*each) for each in (("left", 2), ("right", 3))]
        for ticket in tickets:
            site.client.wait(ticket, trained=False, timeout=PATIENCE)
        site.agrees()
        seen = site.client.evaluate(label=object_name(3), robot="right", frames=7)
    assert site.named("left", 3) >= 0.7 and site.named("right", 2) >= 0.7

    def by_robot(report):
        return {x.level: x.count for x in report.cells if x.factor == "robot" and not x.task}

    assert by_robot(site.client.report()) == {"left": 5, "right": 5}
    assert by_robot(seen) == {"right": 7}


def test_a_robots_recent_frames_can_be_corrected(site):
    site.cameras["right"].answers([3] * 20, None)
    ticket = site.client.correct(object_name(3), robot="right", frames=15)
    assert site.client.wait(ticket, trained=False, timeout=PATIENCE).frames_kept == 15
    site.agrees()
    assert site.named("left", 3) >= 0.5


def test_a_request_must_name_one_known_robot(site):
    for options, cause in (
        ({}, "Choose a robot.*left, right"),
        ({"robot": "lfet"}, "Did you mean 'left'"),
        ({"image_topics": ["left", "right"]}, "one robot only"),
    ):
        with pytest.raises(ServiceError, match=cause):
            site.client.teach("cup", **options)
    with pytest.raises(ServiceError, match="Unknown robot 'middle'"):
        site.client.set_canaries(["middle"])
    command = [sys.executable, "-m", "ebll_ros.cli.main", "rollback", site.robots["left"].store]
    assert "is a robot's replica" in subprocess.run(command, capture_output=True, text=True).stderr


@pytest.mark.slow
def test_a_lesson_outlasts_a_short_gap_and_fails_with_the_cause_after_a_long_one(site):
    left = site.robots["left"]
    with site.filming("left", 2):
        ticket = site.collecting("left", 2)
        left.set_link(False)
        time.sleep(2)
        left.set_link(True)
        assert site.client.wait(ticket, trained=False, timeout=PATIENCE).frames_kept == 30

        ticket = site.collecting("left", 3, frames=5000)
        left.set_link(False)
        with pytest.raises(ServiceError, match="link to robot left was lost after") as failure:
            site.client.wait(ticket, timeout=PATIENCE)
    assert failure.value.code == Code.NO_IMAGES
    assert "left" not in site.fleet.entries()
    with pytest.raises(ServiceError, match="left is out of contact"):
        site.client.teach("cup", robot="left")
    assert re.search(r"left +\d+.* ago", site.ebll("fleet").stdout)


def test_a_lesson_fails_with_the_cause_if_the_robots_node_is_restarted(site):
    with site.filming("left", 2):
        ticket = site.collecting("left", 2, frames=5000)
        site.robots["left"].stop("replica", how=signal.SIGKILL)
        site.robots["left"].spawn("replica")
        with pytest.raises(ServiceError, match=r"was restarted|link to robot left was lost"):
            site.client.wait(ticket, timeout=PATIENCE)
    assert site.client.status(ticket).state == State.FAILED


@pytest.mark.slow
def test_a_robot_answers_after_a_reboot_with_no_workstation_and_then_mends_its_replica(site):
    left, workstation = site.robots["left"], site.fleet.workstation
    site.client.set_canaries(["right"])
    workstation.stop("manager")
    left.stop(how=signal.SIGKILL)
    left.spawn(*ROBOT_NODES)
    site.answers_again("left")

    left.stop()
    for path in (*left.store.glob("*/" + "?" * 64), *left.store.glob("cache/*/graph/*")):
        path.write_bytes(b"damaged")
    left.spawn(*ROBOT_NODES)
    workstation.spawn("manager")
    site.answers_again("left")
    restarted = time.time()
    site.until(lambda: (x := site.fleet.entries().get("right")) and x.last_contact > restarted)
    assert site.fleet.entries()["right"].canary


def test_a_damaged_blob_is_repaired_when_only_the_classifier_is_restarted(site):
    left = site.robots["left"]
    left.stop("classifier")
    largest = max(left.store.glob("blobs/*"), key=lambda path: path.stat().st_size)
    for path in left.store.glob(f"*/{largest.name}"):
        path.write_bytes(b"damaged")
    left.spawn("classifier")
    site.answers_again("left")


def test_a_robot_that_was_told_another_store_fetches_nothing(site):
    site.fleet.workstation.parameters["store_id"] = told = "0" * 8 + "-0000" * 3 + "-" + "0" * 12
    stranger = site.fleet.add_robot("stranger", ["replica"])
    del site.fleet.workstation.parameters["store_id"]
    try:
        entry = site.until(
            lambda: (x := site.fleet.entries().get("stranger")) and told in x.fault and x
        )
    finally:
        site.robots.pop("stranger").stop()
    assert entry.bytes_received == 0 and not Store(stranger.store).exists()


def test_a_merge_through_the_service_reaches_the_robots(site):
    site.client.rename(object_name(1), "hoop")
    export_archive(site.store.open_live()[0], site.folder / "other.ebll")
    site.client.forget("hoop")
    assert "Merged 1 label from other.ebll" in site.client.merge("other.ebll").message
    site.agrees()
    view = draw_object(1, site.rng, (160, 120))
    assert site.client.classify(view, robot="right").guesses[0].label == "hoop"
    with pytest.raises(EbllError, match="outside data_folders"):
        site.client.merge("/etc")


@pytest.mark.slow
def test_the_console_lists_the_robots_and_teaches_on_the_chosen_one(site, browser):
    expect.set_options(timeout=1000 * PATIENCE)
    page, errors = browser.new_page(viewport={"width": 1280, "height": 1100}), []
    page.on("pageerror", errors.append)
    with console(site.fleet.workstation) as url, site.filming("right", 3):
        page.goto(url)
        row = page.locator("#robots tr", has_text="right")
        expect(row).to_contain_text(re.compile(rf"{site.first}onnxruntime fp32[1-9].*now"))
        row.get_by_role("checkbox").check()
        site.until(lambda: site.fleet.entries()["right"].canary)
        page.locator("#source").select_option("right")
        expect(page.locator("#picture")).to_be_visible()
        page.get_by_label("Name", exact=True).fill("cross")
        page.get_by_role("button", name="Teach", exact=True).click()
        expect(page.locator("#answer")).to_have_text("cross")
    assert not errors


@pytest.mark.slow
def test_the_console_corrects_and_sets_strictness_on_the_chosen_robot(site, browser):
    expect.set_options(timeout=1000 * PATIENCE)
    page = browser.new_page()
    with console(site.fleet.workstation) as url, site.filming("right", 2):
        page.goto(url)
        page.locator("#source").select_option("right")
        expect(page.locator("#strictness-value")).to_have_text("0.50")
        expect(page.locator("#picture")).to_be_visible()
        page.get_by_label("Strictness").fill("0.25")
        page.locator("#source").select_option("left")
        expect(page.locator("#strictness-value")).to_have_text("0.50")
        expect(page.locator("#no-picture")).to_contain_text("No pictures come from left")
        page.locator("#source").select_option("right")
        expect(page.locator("#strictness-value")).to_have_text("0.25")
        page.get_by_role("button", name="Wrong answer").click()
        page.get_by_label("New name").fill("cone")
        page.get_by_role("button", name="Correct").click()
        expect(page.locator("#answer")).to_have_text("cone")
        page.get_by_label("Strictness").fill("0.5")


def test_the_promised_topics_and_services_are_offered(site):
    node, fleet = site.client.ros.node, site.fleet.workstation.namespace
    offered = {
        line.replace("graph", "fleet", 1).replace(fleet, "FLEET").replace("/left/", "/ROBOT/")
        for namespace in (fleet, "/left")
        for line in public_interface.graph(node, namespace)
    }
    promised = {line for line in public_interface.promised() if line.startswith("fleet ")}
    assert promised and promised <= offered


def test_the_sros2_policy_allows_all_that_the_nodes_use(site):
    policy = ElementTree.parse(Path(__file__).parents[2] / "config" / "fleet_policy.xml")
    node, fleet = site.client.ros.node, site.fleet.workstation.namespace
    uses = {
        "topics[@publish='ALLOW']": node.get_publisher_names_and_types_by_node,
        "topics[@subscribe='ALLOW']": node.get_subscriber_names_and_types_by_node,
        "services[@reply='ALLOW']": node.get_service_names_and_types_by_node,
        "services[@request='ALLOW']": node.get_client_names_and_types_by_node,
    }

    def allowed(name, namespace, rule):
        profile = policy.find(f".//profile[@node='{name}'][@ns='{namespace}']")
        texts = [each.text for each in profile.iterfind(f"{rule}/*")]
        texts += [f"{x.text}/_action/*" for x in profile.iterfind("actions/action")]
        own = namespace.rstrip("/")
        return [x if x[0] == "/" else f"{own}/{x.replace('~', name)}" for x in texts]

    nodes = [(name, fleet, "/") for name in ("learner", "manager")]
    nodes += [(name, "/left", "/robot1") for name in ROBOT_NODES]
    refused = []
    with site.filming("left", 2):
        site.collecting("left", 2, frames=5000)
        for name, namespace, in_policy in nodes:
            for rule, listing in uses.items():
                for used, _ in listing(name, namespace):
                    used = re.sub("^/(left|right)/", "/robot1/", used.removeprefix(fleet))
                    if not any(fnmatchcase(used, x) for x in allowed(name, in_policy, rule)):
                        refused.append((name, rule, used))
    assert not refused
    assert not any(
        fnmatchcase("/rollback", x)
        for name in ROBOT_NODES
        for x in allowed(name, "/robot1", "services[@request='ALLOW']")
    )


def test_the_policy_has_no_comment_that_sros2_would_take_for_an_enclave():
    parser = ElementTree.XMLParser(target=ElementTree.TreeBuilder(insert_comments=True))
    policy = ElementTree.parse(Path(__file__).parents[2] / "config" / "fleet_policy.xml", parser)
    assert {each.tag for each in policy.find("enclaves")} == {"enclave"}
