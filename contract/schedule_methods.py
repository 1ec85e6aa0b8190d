"""The `schedule.*` methods."""

from contract import schedules as s
from contract.methods import Method
from contract.schedules import Schedule, ScheduleRef

CREATE = Method(
    "schedule.create", s.CreateParams, Schedule, "Run a turn once, at an interval or by cron."
)
PREVIEW = Method("schedule.preview", s.PreviewParams, s.Preview, "The next times of a rule.")
GET = Method("schedule.get", ScheduleRef, Schedule, "One schedule.")
LIST = Method("schedule.list", s.ListParams, s.SchedulePage, "Your schedules, oldest first.")
UPDATE = Method(
    "schedule.update", s.UpdateParams, Schedule, "Change later occurrences, at a known revision."
)
PAUSE = Method("schedule.pause", ScheduleRef, Schedule, "Plan no more times until resumed.")
RESUME = Method("schedule.resume", ScheduleRef, Schedule, "Plan times again, from now on.")
DELETE = Method("schedule.delete", ScheduleRef, s.Deleted, "End a schedule and keep its history.")
RUN = Method("schedule.run", s.RunParams, s.Occurrence, "Run a schedule's task now.")
HISTORY = Method(
    "schedule.history", s.HistoryParams, s.History, "What became of each time, newest first."
)
