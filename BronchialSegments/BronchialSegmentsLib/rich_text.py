"""Tables as the rich text of a label."""

import html
from collections.abc import Iterable, Sequence


def _cell(text: str, tag: str = "td", link: str = "") -> str:
    shown = f'<a href="{link}">{html.escape(text)}</a>' if link else html.escape(text)
    return f'<{tag} align="left" style="padding-right: 4px">{shown}</{tag}>'


def _table(rows: Iterable[str]) -> str:
    return '<table cellspacing="3">' + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def headed_lines(lines: Iterable[tuple[str, str]]) -> str:
    return _table(_cell(heading, "th") + _cell(text) for heading, text in lines)


def linked_rows(
    title: str, columns: Sequence[str], rows: Iterable[tuple[str, Sequence[str]]], linked: int
) -> str:
    """Each row is a link and cells, of which the one at `linked` leads there."""
    body = [
        "".join(_cell(text, link=link * (n == linked)) for n, text in enumerate(row)) for link, row in rows
    ]
    head = "".join(_cell(column, "th") for column in columns)
    return f"<hr><b>{html.escape(title)}</b>{_table([head, *body])}" if body else ""
