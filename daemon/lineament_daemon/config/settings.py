"""The daemon's settings. Each record is one table of the TOML file, and checks its own values."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lineament import Job, SearchOptions
from lineament.errors import LineamentError
from lineament.layout import check_name
from lineament_daemon import protocol
from lineament_daemon.config.addresses import check_endpoint, host_and_port, is_local, is_loopback
from lineament_daemon.config.gateways import GatewaysConfig
from lineament_daemon.config.history import HistoryConfig
from lineament_daemon.config.recipes import RecipeConfig, RecipeTable, named_models
from lineament_daemon.config.recorder import RecorderConfig
from lineament_daemon.config.validation import validate

if TYPE_CHECKING:
    from lineament import Optics

MIN_TOKEN_CHARACTERS = 16  # A shorter HTTP token is too easy to guess.


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise LineamentError(f"{name} must lie between {low} and {high}, not {value}")


@dataclass(frozen=True)
class CameraConfig:
    """The `[defaults]` table, or the table of one camera under `[cameras]`."""

    search: SearchOptions = field(default_factory=SearchOptions)
    job: Job = field(default_factory=Job)
    recipe: str | None = None  # The camera starts with this recipe, until a client switches it.
    calibration: Path | None = None
    px_per_mm: float | None = None  # This is the scale of drawings when no calibration gives one.
    queue: int = 0  # This many frames may wait for their search. With 0, only the newest frame waits.
    latency_ms: float = 100.0  # At most this time passes from the start of an exposure to the frame's arrival.
    clock_offset_s: float = 0.0  # The clock that stamps the frames is this far ahead of the daemon's.
    silent_after_s: float = 3.0  # A camera that sends nothing for this long is silent. 0 turns the check off.
    frozen_after: int = 5  # A camera that repeats a frame this often is frozen. 0 turns the check off.

    def __post_init__(self) -> None:
        _check_range("queue", self.queue, 0, 1000)
        _check_range("latency_ms", self.latency_ms, 0, 60_000)
        _check_range("clock_offset_s", self.clock_offset_s, -86_400, 86_400)
        _check_range("silent_after_s", self.silent_after_s, 0, 86_400)
        _check_range("frozen_after", self.frozen_after, 0, 1_000_000)


@dataclass(frozen=True)
class FramesConfig:
    """The `[frames]` table, which says where frames come from."""

    connect: tuple[str, ...] = (protocol.FRAMES_ENDPOINT,)
    keys: dict[str, Path] = field(default_factory=dict)  # Each endpoint that uses CURVE has a public key.
    imagezmq: str | None = None  # This endpoint is bound for imagezmq's REQ/REP senders.

    def __post_init__(self) -> None:
        for endpoint in (*self.connect, *filter(None, [self.imagezmq])):
            check_endpoint(endpoint)


@dataclass(frozen=True)
class ResultsConfig:
    """The `[results]` table, which says where results are published."""

    bind: str = protocol.RESULTS_ENDPOINT
    curve: bool = False

    def __post_init__(self) -> None:
        check_endpoint(self.bind)


@dataclass(frozen=True)
class ControlConfig:
    """The `[control]` table, which says where control requests are received."""

    bind: str = protocol.CONTROL_ENDPOINT
    curve: bool = False

    def __post_init__(self) -> None:
        check_endpoint(self.bind)
        if not self.curve and not is_local(self.bind):
            raise LineamentError(
                f"control at {self.bind} reaches beyond this machine, which needs CURVE: "
                "set control.curve, keys.secret and keys.clients in the configuration"
            )


@dataclass(frozen=True)
class KeysConfig:
    """The `[keys]` table, which names the CURVE key files."""

    secret: Path | None = None  # This is the daemon's own .key_secret file.
    clients: tuple[Path, ...] = ()  # These are the .key files of the clients that may connect.


@dataclass(frozen=True)
class HttpConfig:
    """The `[http]` table, for the web page and the metrics."""

    listen: str | None = None
    token: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.token is not None and len(self.token) < MIN_TOKEN_CHARACTERS:
            raise LineamentError(f"the token needs at least {MIN_TOKEN_CHARACTERS} characters")
        if self.listen is not None and not is_loopback(host_and_port(self.listen)[0]) and not self.token:
            raise LineamentError(
                f"HTTP at {self.listen} reaches beyond this machine: set http.token in the configuration"
            )


@dataclass(frozen=True)
class LimitsConfig:
    """The `[limits]` table, which bounds the daemon's use of resources."""

    cameras: int = 32
    message_mb: int = 128  # One part of a frame's message may be this large.
    workers: int = 0  # This many frames are searched at once. 0 means one for each core.
    stall_s: float = 30.0  # A search that takes longer counts as hung.

    def __post_init__(self) -> None:
        _check_range("cameras", self.cameras, 1, 256)
        _check_range("message_mb", self.message_mb, 1, 1024)
        _check_range("workers", self.workers, 0, 256)
        _check_range("stall_s", self.stall_s, 0.001, 3600)


@dataclass(frozen=True)
class Config:
    """The whole configuration. docs/production.md describes each key."""

    library: Path
    state: Path | None = None  # This folder keeps the active recipes and the counters.
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    frames: FramesConfig = field(default_factory=FramesConfig)
    results: ResultsConfig = field(default_factory=ResultsConfig)
    control: ControlConfig = field(default_factory=ControlConfig)
    keys: KeysConfig = field(default_factory=KeysConfig)
    http: HttpConfig = field(default_factory=HttpConfig)
    gateways: GatewaysConfig = field(default_factory=GatewaysConfig)
    limits: LimitsConfig = field(default_factory=LimitsConfig)
    recorder: RecorderConfig | None = None
    history: HistoryConfig | None = None
    defaults: CameraConfig = field(default_factory=CameraConfig)
    cameras: dict[str, CameraConfig] = field(default_factory=dict)
    recipes: dict[str, RecipeTable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        serves_curve = self.results.curve or self.control.curve
        if (serves_curve or self.frames.keys) and not self.keys.secret:
            raise LineamentError("CURVE needs keys.secret: make it with `lineament keys`")
        if serves_curve and not self.keys.clients:
            raise LineamentError("CURVE needs keys.clients, the public keys of those who are let in")
        if unconnected := self.frames.keys.keys() - set(self.frames.connect):
            raise LineamentError(f"frames.keys names {min(unconnected)}, which is not in frames.connect")
        if len(self.cameras) > self.limits.cameras:
            raise LineamentError(f"{len(self.cameras)} cameras are listed, and limits.cameras is {self.limits.cameras}")
        for name in self.cameras:
            if not protocol.is_camera_name(name):
                raise LineamentError(f"{name!r} cannot name a camera")
        calibrated = {name: bool(camera.calibration) for name, camera in self.cameras.items()}
        self.gateways.check_units(calibrated, bool(self.defaults.calibration))
        owners: dict[int, str] = {}
        for name, recipe in self._recipe_settings().items():
            if recipe.number and (other := owners.setdefault(recipe.number, name)) != name:
                raise LineamentError(f"the recipes {other!r} and {name!r} both have the number {recipe.number}")

    def _recipe_settings(self) -> dict[str, RecipeConfig]:
        settings = {}
        for name, table in self.recipes.items():
            try:
                check_name(name, "a recipe")
                settings[name] = validate(RecipeConfig, table)
            except LineamentError as error:
                raise LineamentError(f"recipes.{name:.80}: {error}") from None
        return settings

    @property
    def state_folder(self) -> Path:
        """The configured state folder, or else one beside the library."""
        return self.state or self.library.parent / f"{self.library.name}.state"

    def camera(self, name: str) -> CameraConfig:
        """Return the settings of the named camera, or the defaults if it is not listed."""
        return self.cameras.get(name, self.defaults)

    def optics(self) -> dict[str | None, Optics]:
        """Read the calibration files, and return each listed camera's optics. The key None has the default optics."""
        from lineament import Optics

        read = cache(Optics.of)
        return {
            name: read(settings.calibration, settings.px_per_mm)
            for name, settings in [(None, self.defaults), *self.cameras.items()]
        }

    def named_models(self) -> dict[str, str]:
        """Return each model that the configuration names, with the first key that names it."""
        tables: dict[str, CameraConfig | RecipeConfig] = {"defaults": self.defaults}
        tables |= {f"cameras.{name}": camera for name, camera in self.cameras.items()}
        tables |= {f"recipes.{name}": recipe for name, recipe in self._recipe_settings().items()}
        named: dict[str, str] = {}
        for table, each in tables.items():
            named = {model: f"{table}.{key}" for model, key in named_models(each.search, each.job).items()} | named
        return dict.fromkeys(self.gateways.numbers, "gateways.numbers") | named

    def check_models(self, known: Collection[str]) -> None:
        """Raise LineamentError if the configuration names a model that is not in `known`."""
        named = self.named_models()
        if missing := named.keys() - known:
            raise LineamentError(f"{named[min(missing)]} names {min(missing)!r}, which {self.library} lacks")

    def fixed_at_start(self) -> dict[str, object]:
        """Return the settings that a reload cannot change, by their names in the file."""
        return {
            "state": self.state,
            "results": self.results,
            "control": self.control,
            "frames.imagezmq": self.frames.imagezmq,
            "keys.secret": self.keys.secret,
            "http": self.http,
            "gateways": (self.gateways.text, self.gateways.modbus, self.gateways.mqtt),
            "limits": self.limits,
            "recorder": self.recorder,
            "history": self.history,
        }
