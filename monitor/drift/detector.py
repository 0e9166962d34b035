"""The detector for one pipeline: a fold over its requests in event-time order.

Requests are taken in epochs. What is known of healthy traffic holds still through an epoch, so the
whole of it can be read at once, and every decision rests on earlier requests only. An unfinished
epoch therefore gives the start of what the finished one will, and live and backfill agree.

An epoch is learnt from only after the next has passed, and without the requests under an alarm.
"""

from dataclasses import dataclass, field

import numpy as np

from monitor.drift.allowances import Allowances
from monitor.drift.baseline import Baseline
from monitor.drift.memory import Habits, match, survey
from monitor.drift.model import Family
from monitor.drift.sample import ALL, DAY, HOUR, Array, Sample, join
from monitor.drift.scales import Scales
from monitor.drift.signals.catalogue import DIFFERS, FAMILY, SCORED, SIGNALS
from monitor.drift.signals.signal import View
from monitor.drift.watch import Alarm, Answers, Trial, Watch

MODEL_CHANGE = -1

_SHORTEST_EPOCH, _LONGEST_EPOCH, _EPOCH_SPAN = 250, 4_000, 2 * DAY
# One epoch fills the memory, and the next shows how requests compare with it.
WARM_UP = 2 * _SHORTEST_EPOCH
_MEMORY, _MEMORY_SPAN = 6_000, 21 * DAY
# A run of evidence this high comes by chance once in 22,000, at the very edge of tolerance.
_THRESHOLD = 10.0
_MOST_SEGMENTS = 100
# A segment gets a baseline from this many requests of an epoch. Until then it is held to the
# pipeline's, from its next request past the second figure.
_ESTABLISHED, _NEWCOMER = 20, 50
_MODEL_SEEN = 20

# A request that one of these objects to must not become a precedent.
_OBJECTS = np.array([signal.name in ("silent_passages", "repeated_queries") for signal in SIGNALS])


@dataclass
class Detector:
    epoch: int = 0
    age: int = 0  # requests since learning last started afresh
    accepted: int = 0  # the time of the last acceptance that was applied
    habits: Habits = field(default_factory=Habits)
    memory: Sample | None = None
    pending: Answers | None = None
    missed: Array = field(default_factory=lambda: np.zeros(0, np.uint32))
    scales: Scales = field(default_factory=Scales)
    baselines: dict[int, Baseline] = field(default_factory=dict)
    watches: dict[int, Watch] = field(default_factory=dict)
    alarms: list[Alarm] = field(default_factory=list)
    new_models: list[Alarm] = field(default_factory=list)

    def epoch_length(self, requests: Sample) -> int | None:
        """How many of these requests make the next epoch. None if they do not fill it."""
        length = min(max(self.age // 2, _SHORTEST_EPOCH), _LONGEST_EPOCH)
        times = requests.time
        if len(times) > _SHORTEST_EPOCH:
            in_span = int(np.searchsorted(times, times[0] + _EPOCH_SPAN))
            if in_span < len(times):
                length = min(length, max(in_span, _SHORTEST_EPOCH))
        if self.memory and not self._alerts("retrieval"):
            # Short epochs have a new model learnt soon.
            unknown = np.isin(requests.model[:length], np.unique(self.memory.model), invert=True)
            length = min([length, *np.flatnonzero(unknown)[_SHORTEST_EPOCH - 1 :][:1] + 1])
        return int(length) if length <= len(times) else None

    def judge(self, requests: Sample) -> Answers:
        """Reads an epoch, or the start of one, and brings the alarms up to date."""
        answers = self._read(requests)
        if self.memory is not None:
            self._notice_models(requests, self.memory)
            if ALL in self.baselines:
                self._follow(answers, self.memory)
        return answers

    def close(self, answers: Answers, lower_is_better: bool | None) -> None:
        """Ends the epoch that was just judged."""
        if self.pending:
            self._learn(self.pending, lower_is_better)
        self.pending = answers
        if self.age < WARM_UP:
            # There is no baseline yet to protect.
            self._learn(answers, lower_is_better)
            self.pending = None
        self.age += len(answers.requests)
        self.epoch += 1
        start = answers.requests.time[0]
        self.alarms = [alarm for alarm in self.alarms if (alarm.ended or start) >= start]
        self.new_models = [notice for notice in self.new_models if not notice.ended]

    def accept(self, time: int, families: list[Family]) -> None:
        """Takes traffic from here on as normal for these families, and learns it afresh."""
        self.accepted, self.age, self.pending = time, 0, None
        lanes = np.isin(FAMILY, families)
        for alarm in self.alarms:
            if alarm.ended is None and lanes[alarm.lane]:
                alarm.ended = time
        self._forget(lanes)
        if "retrieval" in families:
            self.memory, self.missed = None, self.missed[:0]
            self.scales.forget_scores()
        if "latency" in families:
            self.scales.forget_latency()

    def _read(self, requests: Sample) -> Answers:
        shape = (len(SIGNALS), len(requests))
        answers = Answers(
            requests,
            counted=np.zeros(shape, bool),
            hit=np.zeros(shape, np.float32),
            explained=np.zeros(shape, bool),
            passage=np.zeros(shape, np.uint32),
        )
        if self.memory is None:
            return answers
        matched = match(requests, self.memory, self.habits)
        preceding = self.pending.requests if self.pending else self.memory
        view = View(
            requests, matched, self.memory, preceding, self.habits, self.scales, self.missed
        )
        for lane, signal in enumerate(SIGNALS):
            reading = signal.read(view)
            answers.counted[lane], answers.hit[lane] = reading.counted, reading.hit
            if reading.explained is not None:
                answers.explained[lane] = reading.explained
            if reading.passage is not None:
                answers.passage[lane] = reading.passage * (reading.counted & (reading.hit > 0))
        self.missed = view.missed
        return answers

    def _follow(self, answers: Answers, memory: Sample) -> None:
        hours, columns = np.unique(answers.requests.time // HOUR, return_inverse=True)
        allowances = Allowances(self.habits, memory)
        overall = self.baselines[ALL].limits(hours, allowances.of(ALL))
        borrowed = overall.only(~DIFFERS)
        threshold = _THRESHOLD + np.log(len(self.baselines))
        firing = {a.segment for a in self.alarms if a.ended is None}
        segments = {*self.baselines, *firing, *_frequent(answers.requests.segments, _NEWCOMER)}
        self.watches = {segment: self.watches.get(segment) or Watch() for segment in segments}
        for segment in sorted(segments):
            rows, established = answers.rows_of(segment), segment in self.baselines
            if not established and segment not in firing:
                rows = rows[_NEWCOMER:]
            is_everything = segment != ALL and memory.within(segment).all()
            if (is_everything or not len(rows)) and segment not in firing:
                continue
            limits = overall if segment == ALL else borrowed
            if established and segment != ALL:
                own = self.baselines[segment].limits(hours, allowances.of(segment))
                limits = own.backed_by(borrowed)
            height = _THRESHOLD if segment == ALL else threshold
            trial = Trial(self.epoch, segment, established, answers, rows, columns, limits, height)
            self.watches[segment].follow(trial, self.alarms)

    def _notice_models(self, requests: Sample, memory: Sample) -> None:
        """A notice lasts until the model has been learnt, or is no longer used."""
        noticed = {notice.segment: notice for notice in self.new_models}
        for model, notice in noticed.items():
            in_use = self.pending is not None and model in self.pending.requests.model
            if model in memory.model or not in_use:
                notice.ended = int(requests.time[0])
        for model in _frequent(requests.model, _MODEL_SEEN):
            rows = np.flatnonzero(requests.model == model)[:_MODEL_SEEN]
            # A model that has served before is news only when it takes over.
            news = model not in self.baselines or rows[-1] - rows[0] < 1.25 * _MODEL_SEEN
            if news and model not in noticed and model not in memory.model:
                began, detected = requests.time[rows[[0, -1]]].tolist()
                self.new_models.append(Alarm(MODEL_CHANGE, model, self.epoch, began, detected))

    def _learn(self, answers: Answers, lower_is_better: bool | None) -> None:
        requests = answers.requests
        sound, prompt = (self._clear_of(answers, family) for family in ("retrieval", "latency"))
        counted = answers.counted & np.where((FAMILY == "latency")[:, None], prompt, sound)
        hours = requests.time // HOUR
        enough = max(_ESTABLISHED, len(requests) // 200)
        for segment in sorted({ALL, *self.baselines, *_frequent(requests.segments, enough)}):
            rows = answers.rows_of(segment)
            healthy = counted.take(rows, axis=1)
            if (segment in self.baselines and healthy.any()) or sound[rows].sum() >= enough:
                baseline = self.baselines.setdefault(segment, Baseline())
                baseline.learn(hours[rows], answers.hit.take(rows, axis=1), healthy)
        self._evict(int(hours[-1]))
        if prompt.any():
            self.scales.learn_latency(requests[prompt])
        if sound.any():
            self._remember(answers, sound, lower_is_better)

    def _remember(self, answers: Answers, sound: Array, lower_is_better: bool | None) -> None:
        requests = answers.requests
        healthy, half = requests[sound], int(sound.sum()) // 2
        new_models = self.scales.learn_scores(healthy, lower_is_better)
        if np.isin(healthy.model, new_models).mean() > 0.5:
            self._forget(SCORED)
        # Habits change slowly, so once they are known a survey now and then is enough.
        if self.memory and (self.scales.score_lessons <= 8 or self.scales.score_lessons % 4 == 0):
            self.habits = self.habits.revised(survey(healthy, self.memory))
        elif not self.memory and half:
            self.habits = survey(healthy[half:], healthy[:half])
        objected = (answers.hit[_OBJECTS] * answers.counted[_OBJECTS]).any(axis=0)
        new = requests[sound & ~objected]
        memory = join([self.memory, new]) if self.memory else new
        if len(memory):
            fresh = np.searchsorted(memory.time, memory.time[-1] - _MEMORY_SPAN)
            self.memory = memory[max(min(fresh, len(memory) - 1_000), len(memory) - _MEMORY, 0) :]

    def _clear_of(self, answers: Answers, family: str) -> Array:
        """Which requests were under no alert of this family."""
        times = answers.requests.time
        clear = np.ones(len(times), bool)
        for alarm in self._alerts(family):
            clear &= ~(alarm.covers(times) & answers.requests.within(alarm.segment))
        return clear

    def _alerts(self, family: str) -> list[Alarm]:
        return [
            alarm
            for alarm in self.alarms
            if (SIGNALS[alarm.lane].family, SIGNALS[alarm.lane].severity) == (family, "alert")
        ]

    def _forget(self, lanes: Array) -> None:
        for baseline in self.baselines.values():
            baseline.tallies[:, lanes] = 0
        for watch in self.watches.values():
            watch.height[lanes] = 0

    def _evict(self, hour: int) -> None:
        """Keeps the segments that are in use, and of too many, the largest."""
        firing = {ALL} | {alarm.segment for alarm in self.alarms}
        sizes = {
            segment: np.inf if segment in firing else baseline.tallies[1].sum()
            for segment, baseline in self.baselines.items()
            if segment in firing or baseline.last_hour > hour - _MEMORY_SPAN // HOUR
        }
        kept = sorted(sizes, key=lambda segment: (-sizes[segment], segment))[:_MOST_SEGMENTS]
        self.baselines = {segment: self.baselines[segment] for segment in kept}


def _frequent(names: Array, least: int) -> list[int]:
    segments, counts = np.unique(names, return_counts=True)
    frequent: list[int] = segments[(counts >= least) & (segments != 0)].tolist()
    return frequent
