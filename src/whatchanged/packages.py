"""The config files of installed packages, which add analyses, methods and any other choice.

A package names its config folder in the entry point group `whatchanged`. Finding it runs none of its code.
"""

from dataclasses import dataclass
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from pathlib import Path

import yaml

from whatchanged.config import config_folder
from whatchanged.errors import UserError, first_line
from whatchanged.yaml_size import bounded_nodes

ENTRY_POINT_GROUP = "whatchanged"


@dataclass(frozen=True)
class Packages:
    """`folders` are in the order in which they are searched, after ours. `problems` are a line each."""

    folders: list[Path]
    problems: list[str]


def installed_packages() -> Packages:
    """A broken package is left out. Of two files with one name, ours is used, or else the first by package."""
    folders: list[Path] = []
    problems = []
    owners = dict.fromkeys(_choices_in(config_folder()), "whatchanged")
    for point in sorted(entry_points(group=ENTRY_POINT_GROUP), key=lambda point: (_package_of(point), point.name)):
        package = _package_of(point)
        try:
            folder = _checked_folder(point.value)
        except (ImportError, OSError, ValueError, UserError) as error:
            problems.append(
                f"The package {package} is left out: {first_line(error).rstrip('.')}. Fix it or uninstall it."
            )
            continue
        if folder in folders:
            continue
        folders.append(folder)
        for choice in _choices_in(folder):
            if choice in owners:
                problems.append(
                    f"{choice} of the package {package} is not used, as {owners[choice]} has that name. Rename it."
                )
            owners.setdefault(choice, package)
    return Packages(folders, problems)


def config_choices(group: str) -> dict[str, Path]:
    """The file of each choice of a config group, ours and those of installed packages."""
    folders = [config_folder(), *installed_packages().folders]
    files = {file.stem: file for folder in reversed(folders) for file in (folder / group).glob("*.yaml")}
    return dict(sorted(files.items()))


def axis_files() -> dict[str, Path]:
    """The axes of installed packages, by name."""
    return config_choices("axes")


def _package_of(point: EntryPoint) -> str:
    return (point.dist.name if point.dist else None) or point.name


def _choices_in(folder: Path) -> list[str]:
    return sorted(file.relative_to(folder).as_posix() for file in folder.rglob("*.yaml"))


def _checked_folder(dotted: str) -> Path:
    """Only the top package is looked up, since looking up a package inside it would import it."""
    top, *inner = dotted.split(".")
    spec = find_spec(top)
    places = (Path(root, *inner) for root in (spec and spec.submodule_search_locations) or ())
    if (folder := next(filter(Path.is_dir, places), None)) is None:
        raise ValueError(f"its entry point names '{dotted}', which is no installed folder")
    if not any(folder.glob("*/*.yaml")):
        raise ValueError(f"its folder '{dotted}' has no file such as metric/NAME.yaml")
    for choice in _choices_in(folder):
        try:
            bounded_nodes(written := (folder / choice).read_bytes(), folder / choice)
            content = yaml.safe_load(written)
        except yaml.YAMLError as error:
            raise ValueError(f"its {choice} is not valid YAML ({first_line(error)})") from error
        if not isinstance(content, dict | None):
            raise ValueError(f"its {choice} holds no keys")
    return folder
