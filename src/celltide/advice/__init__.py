"""Decisions from forecasts: sleep windows, congestion and the busy hour.

`adviser.advise` runs these steps. Arrays have a row for each cell and a column for each period.

    rules, cells, timing   what the user asked for
    meter                  the export's energy counter
    covers, demand         who covers whom, and what each cell would have carried if never off
    status, limits         each cell's state and thresholds at a cutoff
    situation              all of the above, at one cutoff
    sleep, peaks, energy   the decisions, and what they save
    ahead, backtest        the decisions for tonight, and the same at past cutoffs
    result, schedule, console   tables, schedule.json and sentences
"""
