"""`celltide serve`: results that are kept current, and HTTP to ask for them.

A second process (worker.py) runs the `Keeper` (keeper.py), which watches the source (feed.py) and
the model, and works out new results (jobs.py). The web app (app.py) only hands out the latest
(results.py), so no request waits for a refresh.
"""
