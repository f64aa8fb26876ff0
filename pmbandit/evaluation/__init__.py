"""Judge policies and samplers: simulate, replay, calibrate."""
