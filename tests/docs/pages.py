import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return "".join(re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL))


def run_examples(page):
    """The names that the page's examples define."""
    names = {"__name__": "__main__"}
    exec(blocks(page, "python"), names)
    return names
