from vision_msgs.msg import LabelInfo, VisionInfo

from ebll_ros.jobs.job import State
from ebll_ros.msg import Level, TaskAccuracy
from ebll_ros.nodes.common.threaded import LATCHED


def test_two_tasks_are_taught_over_dds_and_outlive_a_restart(running, tiny_store):
    with running(tiny_store) as robot:
        accuracy, labels, infos = [], [], []
        robot.ros.subscribe(TaskAccuracy, "task_accuracy", accuracy.append, LATCHED)
        robot.ros.subscribe(LabelInfo, "label_info", labels.append, LATCHED)
        robot.ros.subscribe(VisionInfo, "vision_info", infos.append, LATCHED)
        before = robot.camera.show(robot.view(0))
        assert (before.label, before.guess, before.recognition.version) == ("", "", 1)

        for index, label, level in ((0, "red star", 1), (1, "blue ring", 3)):
            with robot.filming(index) as answers:
                ticket = robot.client.teach(
                    label, task=f"task {index}", condition={"clutter": level}
                )
                status = robot.client.wait(ticket)
                last = robot.store.pointer().live
                robot.until(lambda v=last, seen=answers: seen[-1].recognition.version == v)
            versions = [answer.recognition.version for answer in answers]
            assert (status.state, status.method) == (State.SUCCEEDED, "ebll")
            assert versions == sorted(versions)
            assert versions[0] < status.quick_version < status.trained_version == versions[-1]
            assert status.quick_version in versions

        _, counts = robot.diagnosis(f"classifier: {robot.stack.namespace}/image", lambda *_: True)
        assert counts["failed"] == "0"
        assert not robot.spooled()
        parts = robot.store.version(last).manifest.parts
        assert {"head.1", "head.2", "encoder.1", "encoder.2"} <= parts.keys()

        robot.until(lambda: accuracy[-1].version == last and infos[-1].database_version == last)
        assert [each.class_name for each in labels[-1].class_map] == ["red star", "blue ring"]
        given = {
            (cell.task, cell.level.level): cell.count
            for cell in accuracy[-1].cells
            if cell.task and cell.level.factor == "clutter" and cell.level.source == Level.GIVEN
        }
        assert {key: count for key, count in given.items() if count} == {
            ("task 0", "1"): 5,
            ("task 1", "3"): 5,
        }

        assert robot.stack.stop() == {"classifier": 0, "learner": 0, "manager": 0}
        robot.stack.start("manager", "learner", "classifier")
        robot.camera.connect()
        robot.serves(last)
        assert [entry.name for entry in robot.client.model().labels] == ["red star", "blue ring"]
        for index, label in enumerate(("red star", "blue ring")):
            annotation = [robot.camera.show(robot.view(index)).label for _ in range(20)]
            assert annotation.count(label) >= 15, annotation
