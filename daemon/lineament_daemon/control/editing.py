"""The operations that show and change the library's models."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

import structlog

from lineament import Edits, Learnt, Lesson
from lineament.errors import LineamentError
from lineament_daemon.control.changes import LibraryChanges, refuse_to_overwrite
from lineament_daemon.control.lesson_requests import optics_of, read_edits, read_example, read_lessons
from lineament_daemon.control.model_replies import describe_model, preview_lesson, preview_stored_example
from lineament_daemon.control.requests import Request
from lineament_daemon.control.stills import Still
from lineament_daemon.control.transfer import TransferOperations
from lineament_daemon.control.viewing import MIN_IMAGE_PX, STILL_PX
from lineament_daemon.core_adapter import MAX_EXAMPLES
from lineament_daemon.monitoring.logs import MAX_LOGGED_MODELS
from lineament_daemon.pipeline.active_setup import ActiveSetup
from lineament_daemon.pipeline.cameras import CameraState
from lineament_daemon.protocol import Map

log = structlog.get_logger()

THUMBNAIL_PX = 256  # By default, a model's picture is reduced until its longer side fits this.
MAX_REVISION = 2**53  # A revision is a whole number that JSON can carry.


class EditingOperations:
    """Answers the operations that teach, edit, rename, remove, restore, export and import models."""

    def __init__(
        self, setup: ActiveSetup, still_of: Callable[[Request], Still], camera_of: Callable[[Request], CameraState]
    ) -> None:
        self._setup = setup
        self._still_of = still_of
        self._camera_of = camera_of
        self._changes = LibraryChanges(setup)
        transfer = TransferOperations(setup, self._changes)
        self.operations: dict[str, Callable[[Request], Awaitable[Map]]] = {
            "teach": self.teach,
            "preview": self.preview,
            "edit": self.edit,
            "rename": self.rename,
            "remove": self.remove,
            "changes": self._changes.changes,
            "restore": self._changes.restore,
            "model": self.model,
            "export": transfer.export_models,
            "import": transfer.import_models,
        }

    async def teach(self, request: Request) -> Map:
        """Teach models from a still or from a camera's last frame, and add them to the library."""
        name = _read_name(request, "teach")
        if _adds_example(request):
            return await self._add_example(name, request)
        replaces_all, replaceable = request.flag("replace"), request.texts("replace_models") or ()
        library, still = self._setup.library, self._still_of(request)
        lessons = await asyncio.to_thread(read_lessons, request, name, still, library)
        frame_fields = self._frame_fields(still, request)
        names = [lesson.name for lesson in lessons]

        def teach() -> list[Learnt]:
            refuse_to_overwrite(library.file, names, names if replaces_all else replaceable)
            for lesson in lessons:
                library.check(lesson)
            return library.file.teach_all(lessons, replace=replaces_all or bool(replaceable))

        action = "replace" if library.snapshot.names.intersection(names) else "teach"
        learnt, undo = await self._changes.apply(action, names, teach)
        log.info("taught", camera=still.camera, model=name)
        warning = "; ".join(model.warning for model in learnt if model.warning) or None
        reply = {"name": names[0], "names": names, "symmetry": learnt[0].symmetry, "warning": warning}
        return reply | frame_fields | undo

    async def _add_example(self, name: str, request: Request) -> Map:
        """Add a still or a camera's last frame to a model as a further example."""
        library, still = self._setup.library, self._still_of(request)
        example = (await asyncio.to_thread(read_example, request, name, still, library)).examples[-1]
        frame_fields = self._frame_fields(still, request)
        action = "counter_example" if example.counter else "example"
        learnt, undo = await self._changes.apply(action, [name], lambda: library.file.add_examples(name, [example]))
        log.info("added an example", camera=still.camera, model=name)
        return _summary(learnt) | {"names": [name], "view": learnt.added_views[0]} | frame_fields | undo

    async def preview(self, request: Request) -> Map:
        """Return what `teach` or `edit` would learn from the same request, without changing the library."""
        library = self._setup.library
        if request.flag("edit"):
            name, example = _read_name(request, "a preview of an edit"), _read_example_number(request)
            edits = await asyncio.to_thread(read_edits, request)
            _read_revision(request)
            request.refuse_other_keys()
            return await asyncio.to_thread(lambda: preview_stored_example(self._checked_edit(name, edits), example))
        adds_example = _adds_example(request)
        name = _read_name(request, "adding an example") if adds_example else request.text("name") or "part"
        if not adds_example:  # These keys are accepted so that a teach request can be previewed unchanged.
            request.flag("replace")
            request.texts("replace_models")
        still = self._still_of(request)

        def preview() -> Map:
            if adds_example:
                lessons = [read_example(request, name, still, library)]
            else:
                lessons = read_lessons(request, name, still, library)
                library.check(lessons[0])
            return {"parts": len(lessons)} | preview_lesson(lessons[0], optics_of(still, library))

        return await asyncio.to_thread(preview)

    async def edit(self, request: Request) -> Map:
        """Change some of a model's settings, or drop examples."""
        name, revision = _read_name(request, "edit"), _read_revision(request)
        edits = await asyncio.to_thread(read_edits, request)
        request.refuse_other_keys()
        file = self._setup.library.file

        def edit() -> Learnt:
            self._checked_edit(name, edits)
            return file.edit(name, revision=revision, **edits)

        learnt, undo = await self._changes.apply("edit", [name], edit)
        log.info("edited", model=name, settings=list(edits))
        return _summary(learnt) | undo

    async def rename(self, request: Request) -> Map:
        """Give a model another name. A model that the configuration names must keep its name."""
        name, new_name = _read_name(request, "rename"), request.text("to")
        request.refuse_other_keys()
        if new_name is None:
            raise LineamentError("rename needs to, the new name")
        file = self._setup.library.file

        def rename() -> int | None:
            if new_name != name:
                if key := self._setup.config.named_models().get(name):
                    raise LineamentError(f"{key} in the configuration names {name!r}: take it out there first")
                refuse_to_overwrite(file, [new_name], ())
            file.rename(name, new_name)
            return file.revision(new_name)

        revision, undo = await self._changes.apply("rename", [name, new_name], rename)
        log.info("renamed", model=name, to=new_name)
        return {"name": new_name, "revision": revision} | undo

    async def remove(self, request: Request) -> Map:
        """Remove the named models from the library."""
        names = request.texts("models")
        request.refuse_other_keys()
        if not names:
            raise LineamentError("remove needs models, a list of names")
        file = self._setup.library.file

        def remove() -> str | None:
            """Remove the models, and return a warning about the first recipes that still name one."""
            file.remove(*names)
            users = ((name, user) for name in names[:MAX_LOGGED_MODELS] for user in file.documents.naming(name))
            return "; ".join(f"the {kind} {user!r} still names {name!r}" for name, (kind, user) in users) or None

        warning, undo = await self._changes.apply("remove", names, remove)
        log.info("removed", models=names[:MAX_LOGGED_MODELS])
        return {"warning": warning} | undo

    async def model(self, request: Request) -> Map:
        """Return one model's settings, with the outline and the picture of one of its examples."""
        name, example = _read_name(request, "model"), _read_example_number(request)
        max_px = request.number("most_px", MIN_IMAGE_PX, STILL_PX) or THUMBNAIL_PX
        file = self._setup.library.file
        return await asyncio.to_thread(describe_model, file, name, example, max_px, request.flag("with_mask"))

    def _checked_edit(self, name: str, edits: Edits) -> Lesson:
        """Return a model's lesson with the edits, or refuse them if one of the cameras could not use the model."""
        file = self._setup.library.file
        lesson = file.edited(file.lesson(name), **edits)
        self._setup.library.check(lesson)
        return lesson

    def _frame_fields(self, still: Still, request: Request) -> Map:
        """Return the reply's fields about the frame that is taught from. Refuse a silent camera's last frame."""
        if still.camera and request.text("still") is None and self._camera_of(request).state == "silent":
            raise LineamentError(f"camera {still.camera} is silent, so its last picture is not current")
        if still.answer is None:
            return {}
        return {"seq": still.answer.frame.seq, "age_s": time.monotonic() - still.answer.frame.arrived}


def _read_name(request: Request, purpose: str) -> str:
    if (name := request.text("name")) is None:
        raise LineamentError(f"{purpose} needs a name")
    return name


def _read_example_number(request: Request) -> int:
    return request.whole_number("example", 0, MAX_EXAMPLES - 1) or 0


def _read_revision(request: Request) -> int | None:
    return request.whole_number("revision", 0, MAX_REVISION)


def _adds_example(request: Request) -> bool:
    """Return whether a teach or preview request adds an example to a model."""
    return any([request.flag("add"), request.flag("counter_example")])  # Both keys must be marked as known.


def _summary(learnt: Learnt) -> Map:
    """Return the reply's fields about a model that has been learnt again."""
    keys = ("name", "symmetry", "warning", "views", "examples", "counter_examples")
    return {key: getattr(learnt, key) for key in keys}
