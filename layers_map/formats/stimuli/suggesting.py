"""Finding the files that look like tiers, and the settings that would import them."""

from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import PurePosixPath

from msgspec.structs import replace

from layers_map import jsontext
from layers_map.bundle.presenting import TASK_IN_PATH
from layers_map.errors import InputError
from layers_map.findings import Findings
from layers_map.formats.stimuli import codes
from layers_map.formats.stimuli.media import medium_of
from layers_map.formats.stimuli.tier_files import HEADER_CHARACTERS, looks_like_a_tier
from layers_map.model.stimuli import FOLDER
from layers_map.sources.tree import Tree

MOST_TABLES_OPENED = 50
MOST_SUGGESTED = 3


def suggest_tiers(
    tree: Tree, mapped: Container[str], presented: Container[str], findings: Findings
) -> None:
    """Report the tiers under `stimuli/` that are not `mapped`, with settings to paste.

    `presented` has the paths of the stimuli that the source's events name.
    """
    paths = list(tree.walk(FOLDER, bad=[]))
    unmapped = [path for path in _tier_files(tree, paths) if path not in mapped]
    if not unmapped:
        return
    code = codes.TIERS_UNMAPPED
    entries = [
        _entry(tree, stimulus, tier, is_presented=stimulus in presented)
        for stimulus, tier in _pairs(tree, paths, unmapped).items()
        if stimulus not in mapped
    ]
    if entries:
        advice = "If you may publish them, add this to the settings and update the bundle:"
        code = replace(code, fix="\n".join([advice, *entries[:MOST_SUGGESTED]]))
    for path in unmapped:
        findings.add(code, path)


def _is_textgrid(path: str) -> bool:
    return path.lower().endswith(".textgrid")


def _tier_files(tree: Tree, paths: list[str]) -> Iterator[str]:
    yield from filter(_is_textgrid, paths)
    tables = [path for path in paths if path.lower().endswith((".tsv", ".csv"))]
    for path in tables[:MOST_TABLES_OPENED]:
        try:
            with tree.open(path) as file:
                start = file.read(HEADER_CHARACTERS)
        except InputError:  # Its content is not here.
            continue
        if looks_like_a_tier(start.decode("utf-8-sig", errors="replace")):
            yield path


def _pairs(tree: Tree, paths: list[str], tiers: list[str]) -> dict[str, str]:
    """Return a tier for each sound or film that has its name, or that is the only one.

    Of several tiers, the smallest is the plainest. One without a sound stands under "".
    """
    timed = [path for path in paths if medium_of(path).kind in ("audio", "video")]
    by_stem = {PurePosixPath(path).stem.removesuffix("_audio"): path for path in timed}
    candidates = defaultdict(list)
    for tier in tiers:
        stem = PurePosixPath(tier).stem
        stimulus = by_stem.get(stem) or by_stem.get(stem.rpartition("_")[0])
        candidates[stimulus or (timed[0] if len(timed) == 1 else "")].append(tier)
    return {
        stimulus: min(listed, key=lambda path: tree.size(path) or 0)
        for stimulus, listed in list(candidates.items())[:MOST_SUGGESTED]
    }


def _entry(tree: Tree, stimulus: str, tier: str, *, is_presented: bool) -> str:
    """Return the settings for one stimulus, as TOML."""
    lines = ["[[stimuli]]"]
    if stimulus:
        lines.append(f"file = {_quoted(stimulus)}")
    else:
        lines.append(f"name = {_quoted(PurePosixPath(tier).stem)}  # or file = its path")
    if not is_presented:
        lines.append(f"task = {_quoted(_only_task(tree) or 'TASK')}")
        lines.append("starts_at = 0  # check: seconds into each recording, or an event's label")
    if _is_textgrid(tier):
        lines.append(f"tiers = {_quoted(tier)}")
    else:
        name = "phones" if "phone" in PurePosixPath(tier).stem.lower() else "words"
        lines.append(f"tiers = {{ {name} = {_quoted(tier)} }}")
    return "\n".join(lines)


def _only_task(tree: Tree) -> str | None:
    """Return the task of a BIDS dataset's first subject, if they did only one."""
    folders, _ = tree.listdir(bad=[])
    subjects = [folder for folder in folders if folder.startswith("sub-")]
    paths = tree.walk(subjects[0], bad=[]) if subjects else ()
    tasks = {task for path in paths for task in TASK_IN_PATH.findall(path)}
    return tasks.pop() if len(tasks) == 1 else None


def _quoted(text: str) -> str:
    return jsontext.compact(text).decode()
