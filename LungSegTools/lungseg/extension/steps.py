"""A panel's steps, of which one is shown at a time."""

from collections.abc import Callable
from typing import Any

import qt

# More tabs than this fit the panel's width only with narrower margins than Qt's.
_MOST_ROOMY_STEPS = 5


class Steps:
    """Numbers the pages of a tab widget and lets each scroll by itself. `next_button` leads from one to the next."""

    def __init__(self, tabs: Any, next_button: Any, on_change: Callable[[], object]) -> None:
        self._tabs, self._next_button = tabs, next_button
        self._pages = [tabs.widget(index) for index in range(tabs.count)]
        self._titles = [tabs.tabText(index) for index in range(tabs.count)]
        tabs.clear()
        for number, (page, title) in enumerate(zip(self._pages, self._titles, strict=True), 1):
            area = qt.QScrollArea(tabs)
            area.frameShape, area.widgetResizable = qt.QFrame.NoFrame, True
            area.setWidget(page)
            page.show()
            tabs.addTab(area, f"{number} {title}")
        tabs.tabBar().expanding = True
        if len(self._pages) > _MOST_ROOMY_STEPS:
            tabs.tabBar().styleSheet = "QTabBar::tab { padding: 5px 6px; }"
        next_button.connect("clicked()", lambda: tabs.setCurrentIndex(self._following()))
        tabs.connect("currentChanged(int)", lambda _: on_change())

    @property
    def current(self) -> Any:
        return self._pages[self._tabs.currentIndex]

    def allow(self, allowed: bool, *pages: Any) -> None:
        """A step stays closed until there is something to do in it."""
        for page in pages:
            self._tabs.setTabEnabled(self._index_of(page), allowed)

    def open(self, widget: Any) -> None:
        """Go to the step that `widget` is or belongs to. One that is above the steps is always in view."""
        if (index := self._index_of(widget)) >= 0:
            self._tabs.setTabEnabled(index, True)
            self._tabs.setCurrentIndex(index)

    def refresh(self) -> None:
        following = self._following()
        self._next_button.visible = following >= 0
        if following >= 0:
            self._next_button.text = f"Next step: {self._titles[following]}"

    def _following(self) -> int:
        later = range(self._tabs.currentIndex + 1, len(self._pages))
        return next((index for index in later if self._tabs.isTabEnabled(index)), -1)

    def _index_of(self, widget: Any) -> int:
        return next((n for n, page in enumerate(self._pages) if page.isAncestorOf(widget)), -1)
