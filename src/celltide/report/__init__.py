"""The self-contained HTML report, pictures for notebooks, and the demo.

A module in sections/ turns one kind of result into a `Chapter`: sections of cards (cards.py) and
views of each cell (views.py). page.py puts chapters on a page. A new section needs no HTML and no
JavaScript: write a function that returns a `Chapter`, and add it to `CHAPTERS` in page.py.
"""
