"""What every layer shares: the Panel and its grid, calendar and events, files and threads."""
