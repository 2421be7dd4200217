"""Running a call so that it ends in time, spares a failing back end, and never writes twice."""
