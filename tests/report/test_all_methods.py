from dataclasses import replace

from benchmarks.all_methods import main
from tests.report.studies import write_run
from whatchanged import read_results
from whatchanged.results import write_results


def test_the_table_of_methods_gives_the_planted_changes(tmp_path, capsys):
    for debias, planted in {"cda": {"kept": 2.5, "gap": 0.5, "perplexity": 55}, "leace": {}}.items():
        run = read_results(folder := write_run(tmp_path, debias, **planted))
        write_results(folder, replace(run, provenance=run.provenance | {"seconds": 180}))
    main(tmp_path)
    header, _, *rows = (
        [cell.strip() for cell in line.split("|")[1:-1]] for line in capsys.readouterr().out.splitlines()
    )
    untouched, cda, leace = (dict(zip(header, row, strict=True)) for row in rows)
    assert [row["definitional gap"] for row in (untouched, cda, leace)] == ["5", "**−50%**", "+0%"]
    assert abs(float(cda["perplexity"].strip("*%")) - 10) < 0.5
    assert (cda["StereoSet"], cda["minutes"], cda["verdict"]) == ("not scored", "3", "`forgot gender`")
