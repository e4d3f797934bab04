"""Put measured tables into a page of the manual, between `<!-- name -->` and `<!-- end -->`."""

import re
import sys
from pathlib import Path


def main(sections, make_context):
    """Run `DATA PAGE [SECTION...]`. Each section returns its rows, the header first."""
    data, page, *names = sys.argv[1:]
    context = make_context(Path(data).absolute())
    for section in sections:
        if not names or section.__name__ in names:
            header, *rows = section(context)
            table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
            print(table, flush=True)
            marked = re.compile(rf"(<!-- {section.__name__} -->\n).*?(<!-- end -->)", re.DOTALL)
            text, count = marked.subn(lambda found, table=table: found[1] + table + found[2], Path(page).read_text())
            assert count == 1, f"{page} has no place for {section.__name__}"
            Path(page).write_text(text)
