import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_page_of_operators_is_current(capsys):
    runpy.run_path(str(ROOT / "scripts/list_operators.py"), run_name="__main__")
    advice = "run: python scripts/list_operators.py > docs/operators.md"
    assert capsys.readouterr().out == (ROOT / "docs/operators.md").read_text(), advice
