"""One file per schedule: from a `DispatchSurvey` and its parameters to a `Schedule`."""
