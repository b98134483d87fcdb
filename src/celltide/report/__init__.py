"""The self-contained HTML report, and the demo's picture."""
