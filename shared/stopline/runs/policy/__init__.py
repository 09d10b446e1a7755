"""The recovery policy: observations and times in, decisions out. It has no I/O and reads no clock.

`runs/state.py` is the way in. It hands the `facts` of a run to one of four modules:

- `observing` takes in what the agent is seen to do, and asks `reports` whether a failure ends the attempt.
- `timers` says when time alone ends an attempt.
- `ending` judges an attempt whose agent has left, and asks `next_attempt` what follows.
- `adoption` rebuilds the facts from the record of a run that another process began.

The other modules each keep one part of the facts.
"""
