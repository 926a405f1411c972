"""Prints a run's scalars as TensorBoard's own reader sees them: read_events.py RUN

The output is one JSON object, which gives each tag a list of [step, value].
"""

import json
import sys

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({tag: [[e.step, e.value] for e in events.Scalars(tag)] for tag in tags}))
