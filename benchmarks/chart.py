"""Draws a chart from the table of pipelines in docs/speed.md: python benchmarks/chart.py"""

import re
from html import escape
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
LEFT, BAR, ROW = 250, 400, 30


def main():
    table = (DOCS / "speed.md").read_text().partition("| Pipeline |")[2].partition("\n\n")[0]
    rows = [(name.replace("`", ""), float(cpu)) for name, cpu in re.findall(r"\n\| ([^|]+) \| ([\d.]+) \|", table)]
    rows = [row for row in rows if "--workers 2" not in row[0]]
    width, height, longest = LEFT + BAR + 70, ROW * len(rows) + 50, max(cpu for _, cpu in rows)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif">',
        '<rect width="100%" height="100%" rx="6" fill="white"/>',
        '<text x="12" y="24" font-size="14" font-weight="bold">From .json.gz to GPT-2 token files: CPU seconds</text>',
    ]
    for number, (name, cpu) in enumerate(rows):
        top, length, colour = 40 + ROW * number, BAR * cpu / longest, "#14746f" if "corpora" in name else "#a8b0b8"
        parts += [
            f'<text x="{LEFT - 8}" y="{top + 15}" font-size="13" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{LEFT}" y="{top}" width="{length:.1f}" height="21" rx="2" fill="{colour}"/>',
            f'<text x="{LEFT + length + 6:.1f}" y="{top + 15}" font-size="13">{cpu:.1f}</text>',
        ]
    (DOCS / "speed.svg").write_text("\n".join([*parts, "</svg>\n"]))


if __name__ == "__main__":
    main()
