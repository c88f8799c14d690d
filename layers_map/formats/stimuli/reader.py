"""Writing the stimuli of an import as media, with the tiers that the settings name."""

from __future__ import annotations

from collections import defaultdict
from posixpath import basename, splitext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from layers_map.bundle import codes as common
from layers_map.bundle.assemble import Assembler
from layers_map.bundle.clocks import Clocks
from layers_map.bundle.events import played_part, time_until_pause
from layers_map.bundle.import_result import ImportResult
from layers_map.bundle.job import Job
from layers_map.bundle.languages import set_languages
from layers_map.bundle.pins import PATH, set_pins, withhold_pins
from layers_map.bundle.source_files import content_digest
from layers_map.bundle.stimuli import stimulus_name
from layers_map.bundle.store import Store
from layers_map.bundle.transcripts import link_transcript
from layers_map.errors import InputError, did_you_mean
from layers_map.findings import Findings
from layers_map.formats.stimuli import codes
from layers_map.formats.stimuli.importing import locate_tier
from layers_map.formats.stimuli.media import measure, medium_of
from layers_map.formats.stimuli.tier_files import read_tiers
from layers_map.formats.stimuli.tiers import TierMaker
from layers_map.mapping.features import features_of
from layers_map.model.clock import NANOS_PER_MILLISECOND
from layers_map.model.events import signal_spans
from layers_map.model.keys import Keys
from layers_map.model.stimuli import FOLDER, StimulusFile
from layers_map.model.study import LayerData, Recording, Unit
from layers_map.sources.tables import plain_name
from layers_map.sources.tree import FileDigest, Tree
from layers_map.structs import AnnotationLayer, Expression, Media

if TYPE_CHECKING:
    from layers_map.settings import StimulusSettings


class StimulusReader:
    """Writes the stimuli of one import, after its recordings."""

    def __init__(self, tree: Tree, job: Job, result: ImportResult) -> None:
        self._tree, self._job, self._result = tree, job, result
        self._findings = result.findings
        root = next(uri for uri, record in result.collections.items() if not record.parent_ref)
        self._keys = Keys.of_collection(root)
        self._assembler = Assembler(job, self._keys, root, result)

    def read(self) -> None:
        """Write a medium for each stimulus, and the tiers that the settings name."""
        settings = {stimulus.identity: stimulus for stimulus in self._job.settings.stimuli}
        files = {one.file: StimulusFile(one.file) for one in settings.values() if one.file}
        for path, file in self._result.stimuli.items():
            if file is None:
                self._findings.add(codes.MISSING, path)
            else:
                files[path] = file
        units: dict[str | None, Unit] = {}
        files = {name: files.get(name, StimulusFile("")) for name in sorted({*files, *settings})}
        for (name, file), medium in zip(files.items(), self._media(files), strict=True):
            if file.source_id not in units:
                units[file.source_id] = Unit(FOLDER, file.source_id, file.participant_uri)
                units[file.source_id].is_of_stimuli = file.source_id is None
            stimulus = Recording(self._keys.of_stimulus(Media.NSID, name), medium)
            units[file.source_id].recordings.append(stimulus)
            tiers = self._described(stimulus, settings[name]) if name in settings else []
            units[file.source_id].layers += tiers
            self._set_languages(medium, tiers, settings.get(name))
        for unit in units.values():
            self._assembler.add(unit)
        if any(stimulus.tiers for stimulus in settings.values()):
            _report_presentations(Store(self._job.folder), self._result)

    def _media(self, files: dict[str, StimulusFile]) -> list[Media]:
        """Return the medium of each file. Workers read them if that proves slow."""
        paths = [(name, file.source_path) for name, file in files.items()]
        workers = replace(self._job.workers, progress=None)
        outcomes = workers.map(_read_file, self._tree, paths, "", worth_from=len(paths) + 1)
        media = []
        for medium, findings, withheld_pins in outcomes:
            media.append(medium)
            self._findings.update(findings)
            self._result.pins |= withheld_pins
        return media

    def _set_languages(
        self, medium: Media, tiers: list[LayerData], settings: StimulusSettings | None
    ) -> None:
        """Give a stimulus and its tiers their own languages, or else the dataset's."""
        languages = self._job.settings.dataset.languages
        if settings and settings.languages is not None:
            languages = settings.languages
        set_languages(medium, languages)
        for tier in tiers:
            for record in (tier.record, tier.expression_record, *tier.companions.values()):
                set_languages(record, languages)

    def _described(self, stimulus: Recording, settings: StimulusSettings) -> list[LayerData]:
        """Give a stimulus what the settings say of it, and return its tiers."""
        stimulus.record.title = settings.name or stimulus.record.title
        names_by_file = defaultdict(list)
        for name, path in settings.tiers.items():
            names_by_file[path].append(name)
        maker = TierMaker(self._job, self._keys, stimulus.uri, settings, self._findings)
        layers: dict[str, LayerData] = {}
        columns: set[str] = set()
        for path, names in names_by_file.items():
            tree, inner = locate_tier(self._tree, path)
            try:
                raw = tree.read(inner)
                tiers = [] if raw is None else read_tiers(raw, names, settings)
            except InputError as error:
                self._findings.add(common.UNREADABLE_FILE, inner, f"{inner}: {error}")
                columns.update(map(plain_name, settings.columns))
                continue
            if raw is None:
                self._findings.add(common.CONTENT_ABSENT, inner)
                columns.update(map(plain_name, settings.columns))
            if tree is self._tree:
                self._result.source_files[path] = content_digest(raw)
            for tier in tiers:
                if tier.name in layers:
                    raise InputError(f"settings: {settings.identity} has two tiers {tier.name!r}")
                layers[tier.name] = maker.layer(tier, inner)
                link_transcript(stimulus.record, layers[tier.name])
                columns.update(map(plain_name, tier.columns))
        for column in settings.columns:
            if plain_name(column) not in columns:
                hint = did_you_mean(column, columns)
                raise InputError(f"settings: no tier of {settings.identity} has {column!r}.{hint}")
        return list(layers.values())


def _read_file(tree: Tree, paths: tuple[str, str]) -> tuple[Media, Findings, dict[str, str]]:
    """Return the medium for a public path and the source's, its findings and any withheld pins."""
    findings = Findings()
    withheld_pins: dict[str, str] = {}
    return _medium(tree, *paths, findings, withheld_pins), findings, withheld_pins


def _medium(
    tree: Tree, path: str, source_path: str, findings: Findings, withheld_pins: dict[str, str]
) -> Media:
    """Return the medium of a file, or with no `source_path` of a stimulus that has none."""
    medium = medium_of(path)
    if not source_path:
        medium.mime_type = None
        return medium
    medium.title = splitext(basename(path))[0]
    try:
        pin = tree.pin(source_path)
    except InputError as error:
        findings.add(common.UNREADABLE_FILE, path, str(error).partition(": ")[2])
        pin = FileDigest(None, None, None, False)
    if source_path == path:
        set_pins(medium, tree, path, {path: pin})
    else:
        withheld_pins |= withhold_pins(medium, path, {path: pin})
    if medium.kind not in ("audio", "video", "image") or medium.mime_type == "image/svg+xml":
        return medium
    if not pin.present or not pin.size:
        cause = "its file is empty" if pin.present else "its content is not in this clone"
        findings.add(codes.NO_HEADER, path, cause)
        return medium
    try:
        measure(medium, tree, source_path)
    except InputError:
        findings.add(codes.NO_HEADER, path, "its header cannot be read")
    return medium


def _report_presentations(store: Store, result: ImportResult) -> None:
    """Report the stimuli whose tiers outlast them, reach no recording, or reach one in part."""
    clocks = Clocks(store)
    stimuli = clocks.stimuli
    for uri in sorted(stimuli.unpresented):
        result.findings.add(codes.NOT_PRESENTED, stimulus_name(store.read(Media, uri)))
    last_starts = {}
    for uri, tiers in stimuli.tiers.items():
        spans = [span for tier in tiers for span in signal_spans(stimuli.annotations(tier))]
        last_starts[uri] = max((span.start_nanos or 0 for span in spans), default=0)
        stimulus = store.read(Media, uri)
        if stimulus.duration_ms and last_starts[uri] > stimulus.duration_ms * NANOS_PER_MILLISECOND:
            result.findings.add(codes.PAST_THE_END, stimulus_name(stimulus))
    for layer in store.uris(AnnotationLayer.NSID):
        for uri, presentations in stimuli.presented_by(layer).items():
            expression = clocks.expression(clocks.layer(layer).expression) or Expression()
            place = features_of(expression).get(PATH, layer)
            for presentation in presentations:
                if presentation.parts > 1:
                    result.findings.add(codes.IN_PARTS, place)
                _, length = played_part(clocks, presentation)
                until_pause = time_until_pause(clocks, presentation)
                last_played = min(last_starts[uri], length - 1) if length else last_starts[uri]
                if until_pause is not None and until_pause <= last_played:
                    result.findings.add(codes.PAUSED, place)
                elif last_played < last_starts[uri]:
                    result.findings.add(codes.CUT_SHORT, place)
