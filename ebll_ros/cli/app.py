"""The subcommands of `ebll`."""

import typer

from ebll_ros.cli import (
    bag,
    bench,
    classify,
    console,
    correct,
    demo,
    detect,
    doctor,
    fleet,
    jobs,
    labels,
    lessons,
    mistakes,
    play,
    rebuild,
    report,
    teach,
    transfer,
    versions,
)

app = typer.Typer(
    help="Teach a robot new objects, and see how well it knows them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("demo")(demo.command)
app.command("teach")(teach.command)
app.command("classify")(classify.command)
app.command("detect")(detect.command)
app.command("report")(report.command)
app.command("console")(console.command)
app.command("correct")(correct.command)
app.command("reject")(mistakes.reject)
app.command("scenes")(mistakes.scenes)
app.command("labels")(labels.labels)
app.command("rename")(labels.rename)
app.command("forget")(labels.forget)
app.command("lessons")(lessons.lessons)
app.command("undo")(lessons.undo)
app.command("versions")(versions.versions)
app.command("promote")(versions.promote)
app.command("rollback")(versions.rollback)
app.command("export")(transfer.export)
app.command("import")(transfer.import_)
app.command("backup")(transfer.backup)
app.command("restore")(transfer.restore)
app.command("merge")(transfer.merge)
app.command("rebuild")(rebuild.command)
app.command("fleet")(fleet.robots)
app.command("canaries")(fleet.canaries)
app.command("pause")(jobs.pause)
app.command("resume")(jobs.resume)
app.command("cancel")(jobs.cancel)
app.command("bag")(bag.command)
app.command("play")(play.command)
app.command("doctor")(doctor.command)
app.add_typer(
    typer.Typer(cls=bench.LazyGroup, help="Measure accuracy and speed.", no_args_is_help=True),
    name="bench",
)
