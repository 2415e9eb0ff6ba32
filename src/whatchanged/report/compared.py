"""A comparison as Python code gets it: it can write its report, and show itself in a notebook."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from whatchanged.comparison.study import arrange
from whatchanged.comparison.two_runs import Comparison, compare_runs
from whatchanged.report.page import write_report
from whatchanged.report.summary import notebook_html
from whatchanged.results import REPORT_FILE, Run, write_measurement, write_results
from whatchanged.results.ownership import BASELINE_FOLDER, OUTPUTS, drafting, take_over
from whatchanged.results.sweeps import Found


@dataclass(frozen=True)
class ComparedModels(Comparison):
    _after: Run = field(repr=False, compare=False)
    _before: Run = field(repr=False, compare=False)

    @classmethod
    def of(
        cls, after: Run, before: Run, tolerance: float | Mapping[str, float], margin: Mapping[str, float] | None
    ) -> "ComparedModels":
        shares = dict(tolerance) if isinstance(tolerance, Mapping) else tolerance
        after = after.recording(config={"tolerance": shares, "margin": margin and dict(margin)})
        found = compare_runs(after, before)
        return cls(**vars(found), _after=replace(after, notes=found.notes), _before=before)

    def save_report(self, folder: str | Path) -> Path:
        """Write the folder that `whatchanged compare` would, and return the path of its `report.html`."""
        folder = Path(folder).expanduser()
        take_over(folder, "compare", OUTPUTS)
        with drafting(folder, "compare", OUTPUTS) as draft:
            for place, run in {draft.folder / BASELINE_FOLDER: self._before, draft.folder: self._after}.items():
                for result in run.results:
                    write_measurement(place, result)
                write_results(place, run)
            self.write(draft.folder)
            write_report(draft.folder, arrange(draft.folder, Found({".": self._after})), folder.resolve().name)
        return folder / REPORT_FILE

    def _repr_html_(self) -> str:
        return notebook_html(self._after, self._before)
