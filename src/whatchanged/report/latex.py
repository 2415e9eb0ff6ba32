"""A table as LaTeX. It needs the booktabs package."""

import re

from whatchanged.comparison.moves import LESS, MORE
from whatchanged.report.tables import Cell, Table

_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
    '"': "textquotedbl",
}
_ESCAPES = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"} | {sign: f"\\{word}{{}}" for sign, word in _WORDS.items()}
)
_ARROWS = {LESS: r"$\downarrow$", MORE: r"$\uparrow$"}
_KEY = r" Brackets hold 95\% intervals. Bold: $q < 0.05$. $\downarrow$ less biased, $\uparrow$ more biased."


def as_latex(table: Table) -> str:
    labels, title = 1 + table.labelled, re.sub(r"^Table [0-9]+[.] ", "", table.title)
    note = rf" $\dagger$ {_text(table.footnote)}" if table.footnote else ""
    lines = [
        r"\begin{table}",
        r"\centering\footnotesize",
        rf"\caption{{{_text(title)}. {_text(table.about)}{_KEY}{note}}}",
        rf"\begin{{tabular}}{{{'l' * labels}{'r' * len(table.columns)}}}",
        r"\toprule",
        _line([""] * labels + list(map(_text, table.columns))),
    ]
    for group in table.groups:
        lines.append(r"\midrule")
        title = group.title + (f" ({', '.join(group.remarks)})" if group.remarks else "")
        for index, (label, cells) in enumerate(group.rows):
            lines.append(_line([_text("" if index else title), _text(label)][:labels] + list(map(_figure, cells))))
            if any(cell.interval for cell in cells):
                lines.append(_line([""] * labels + [rf"\scriptsize {_signed(cell.interval)}" for cell in cells]))
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])


def _line(cells: list[str]) -> str:
    """In braces, since a row that starts with "[" or "*" would be read as an option of the line break before it."""
    return " & ".join(f"{{{cell}}}" if cell else "" for cell in cells) + r" \\"


def _text(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)


def _signed(figure: str) -> str:
    return figure.replace("-", "$-$")


def _figure(cell: Cell) -> str:
    if not cell.is_figure:
        return _text(cell.text)
    text = _signed(cell.text) + (r"$^\dagger$" if cell.doubted else "")
    return (rf"\textbf{{{text}}}" if cell.clear else text) + _ARROWS.get(cell.verdict or "", "")
