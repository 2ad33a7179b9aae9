from pathlib import Path

ROOT = Path(__file__).parents[1]
DOCS, RELEASED = ROOT / "docs", ROOT / "tests" / "released"
