"""Gives a batch's files their times, and turns the consecutive files of one recorder into jobs of one recording."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from itertools import pairwise

from earful.audio.chains import Link, OverlapError, chained, instant_s
from earful.audio.clock import Clock, Start
from earful.audio.formats import open_file
from earful.audio.names import natural_key
from earful.audio.recording import Contents, Selection, contents
from earful.batch.chain_stretch import ChainStretch
from earful.batch.job import Job
from earful.stream.intervals import Window
from earful.stream.meter import SAME_TIME_S
from earful.support.errors import EarfulError

#: A long run is done in jobs of about this length, so that it resumes and several cores or machines share it.
JOB_S = 3600.0
_LAST_FRAME_S = 0.001  # A job needs at least this much sound.


@dataclass
class Member:
    """A file that could be opened, with its job and what was found in it."""

    job: Job
    found: Contents
    link: Link

    @property
    def recorder(self) -> tuple[object, ...]:
        """All that must agree between the files of one recording."""
        link, factors = (
            self.link,
            [(entry.channel.number, entry.pa_per_unit) for entry in self.found.tracks[0].channels],
        )
        is_bare = bool(link.start.time and not link.start.time.tzinfo)
        return link.rate, link.channel.origin.recorder, link.channel.clipping, is_bare, *factors

    def restart(self, start: Start) -> None:
        self.link = replace(self.link, start=start)


def timed_jobs(jobs: Sequence[Job]) -> list[Job]:
    """Give the jobs of `earful analyze`: one for each file, but with intervals the jobs of whole recordings."""
    clock, settings, selection = jobs[0].clock, jobs[0].settings, jobs[0].selection
    if clock == Clock() and (settings.every is None or len(jobs) == 1):
        return list(jobs)  # Each job finds its own time.
    is_cut = selection != Selection(selection.channels) or settings.skip
    if settings.skip and clock.aligned:
        raise EarfulError("Intervals on the clock leave no room for --skip. Use --start, or give --every in seconds.")
    if is_cut and clock.join and settings.every:
        raise EarfulError("--start, --end and --skip cut each file, so they cannot be combined with --join.")
    members = survey(jobs)
    joins = clock.join is not False and not is_cut and bool(settings.every or clock.join)
    replaced: dict[str, list[Job]] = {member.job.label: [] for member in members}
    for chain in chains(members) if joins else ([_alone(member)] for member in members):
        if settings.every:
            replaced[chain[0].job.label] = list(chain_jobs(chain, bool(jobs[0].series or jobs[0].overview)))
        else:
            replaced |= {member.job.label: [_placed_job(member)] for member in chain}
    return [new for job in jobs for new in replaced.get(job.label, [job])]


def survey(jobs: Sequence[Job]) -> list[Member]:
    """Open each file for its start. One that fails is left out, and its own job will say why."""
    members = []
    for job in jobs:
        try:
            with open_file(job.path) as audio:
                found = contents(audio, job.selection, job.calibration)
        except EarfulError:
            continue
        if found.tracks:
            channel, status = found.tracks[0].channels[0].channel, job.path.stat()
            start, state = job.clock.start_of(channel, job.path.name), (status.st_size, status.st_mtime_ns)
            link = Link(job.path, job.label, channel, start, dict(audio.remarks), audio.seeks_exactly, state)
            members.append(Member(job, found, link))
    if members:
        _apply_clock(members, jobs[0].clock)
    return members


def _apply_clock(members: Sequence[Member], clock: Clock) -> None:
    if clock.start:
        _start_at(members, clock.start, bool(clock.join))
    bare = [member for member in members if member.link.start.time and not member.link.start.time.tzinfo]
    for group in _grouped(bare, lambda member: member.recorder):
        group.sort(key=lambda member: natural_key(member.link.label))
        starts = clock.fixed([member.link.start for member in group], [member.link.duration_s for member in group])
        for member, start in zip(group, starts, strict=True):
            member.restart(start)


def _start_at(members: Sequence[Member], start: datetime, seamless: bool) -> None:
    """The user's time is that of the earliest file. The others keep their distance from it, or follow seamlessly."""
    stamps_s = [instant_s(time) for member in members if (time := member.link.start.time)]
    if len(stamps_s) == len(members):
        for member, stamp_s in zip(members, stamps_s, strict=True):
            member.restart(Start(start + timedelta(seconds=stamp_s - min(stamps_s)), "option"))
        return
    if len(members) > 1 and not seamless:
        untimed = next(member for member in members if not member.link.start.time)
        raise EarfulError(
            f"--start-time is that of the first file, and {untimed.job.label} has no time of its own. If the files "
            "follow each other without a pause, add --join."
        )
    for member in members:
        member.restart(Start(start, "option") if member is members[0] else Start())


def chains(members: Sequence[Member]) -> Iterator[list[Member]]:
    """Group the files into recordings, each in the order of time and with its links placed."""
    seamless = bool(members and members[0].job.clock.join)
    if seamless and not all(member.link.start.time for member in members):
        for before, member in pairwise(members):
            if member.recorder[:3] != before.recorder[:3] or member.recorder[4:] != before.recorder[4:]:
                raise EarfulError(
                    f"{before.job.label} and {member.job.label} differ in sample rate, channels, calibration or "
                    "recorder, so --join cannot make them one recording."
                )
        yield _placed(members, seamless)
        return
    joinable = []
    for member in members:
        start = member.link.start
        if start.time and len(member.found.tracks) == 1 and (seamless or not start.approximate):
            joinable.append(member)
        else:
            yield [_alone(member)]
    for group in _grouped(joinable, lambda member: member.recorder):
        try:
            yield _placed(group, seamless)
        except OverlapError:
            # Folders that overlap in time belong to different recorders.
            yield from [_placed(same, seamless) for same in _grouped(group, lambda member: member.job.path.parent)]


def _placed(members: Sequence[Member], seamless: bool) -> list[Member]:
    by_label = {member.link.label: member for member in members}
    return [replace(by_label[link.label], link=link) for link in chained([m.link for m in members], seamless)]


def _alone(member: Member) -> Member:
    return replace(member, link=replace(member.link, run_time=member.link.start.time))


def _grouped(members: Iterable[Member], key: Callable[[Member], object]) -> list[list[Member]]:
    groups: dict[object, list[Member]] = {}
    for member in members:
        groups.setdefault(key(member), []).append(member)
    return list(groups.values())


def _placed_job(member: Member) -> Job:
    """Give a file's job the start that the file has in its chain. A channel that starts later stays so."""
    link, starts = member.link, {}
    if not link.run_time:
        return member.job
    for channel in (entry.channel for track in member.found.tracks for entry in track.channels):
        own, first = channel.origin.stamp, link.channel.origin.stamp
        later_s = instant_s(own.time) - instant_s(first.time) if own and first else 0.0
        starts[channel.number] = replace(link.start, time=link.time_at(later_s))
    return replace(member.job, starts=starts)


def chain_jobs(chain: Sequence[Member], per_file: bool, job_s: float | None = None) -> Iterator[Job]:
    """Cut a recording into jobs, at edges of its intervals.

    With `per_file` each file has its job, as series files and the report need. A file that stands alone is
    analysed in one go, unless `job_s` asks for jobs of that length.
    """
    longest_s = None if per_file else job_s or JOB_S
    if chain[0].job.clock.aligned and (zero := chain[0].link.run_time):
        _check_alignment(chain)
        for track in chain[0].found.tracks[1:]:  # Channels of another rate or length. Such a file stands alone.
            link = replace(chain[0].link, channel=track.channels[0].channel)
            yield from _jobs(
                [Member(chain[0].job, Contents([track], {}, {}), link)], _midnight_s(chain, zero), longest_s
            )
        yield from _jobs(chain, _midnight_s(chain, zero), longest_s)
        return
    firsts = [index for index, member in enumerate(chain) if not member.link.offset]
    for run in (chain[first:stop] for first, stop in pairwise([*firsts, len(chain)])):
        is_long = job_s and run[0].link.duration_s > job_s and len(run[0].found.tracks) == 1
        yield from _jobs(run, 0.0, longest_s) if len(run) > 1 or is_long else [_placed_job(run[0])]


def _midnight_s(chain: Sequence[Member], zero: datetime) -> float:
    """Find the midnight before the recording, in seconds from its start, on the clock as it is set then."""
    shown = chain[0].job.clock.shown(zero).replace(tzinfo=None)
    return (datetime.combine(shown.date(), time()) - shown).total_seconds()


def _check_alignment(chain: Sequence[Member]) -> None:
    clock, every_s = chain[0].job.clock, chain[0].job.settings.every or 1
    times = [member.link.time_at(seconds) for member in chain for seconds in (0, member.link.duration_s)]
    offsets = {clock.shown(time).utcoffset() or timedelta() for time in times if time}
    if (max(offsets) - min(offsets)) % timedelta(seconds=every_s):
        raise EarfulError(
            f"The clocks change during the recording, after which intervals of {every_s / 3600:g} h would no longer "
            "start at round times. Use --every 1h, a fixed offset as --timezone, or earful environment for days."
        )


def _jobs(chain: Sequence[Member], edge_s: float, job_s: float | None) -> Iterator[Job]:
    """`edge_s` is where one interval starts, from the start of the chain. Without `job_s` each file has a job."""
    settings, links = chain[0].job.settings, _positioned([member.link for member in chain])
    rate, metrics, selected = links[0].rate, settings.running.values(), chain[0].found.tracks[0]
    lead_in_s = max(metric.lead_in_s for metric in metrics) + math.lcm(*(metric.grid_s for metric in metrics))
    lead_out_s = max(metric.lead_out_s for metric in metrics)
    starts_s, ends_s = [link.position / rate for link in links], [link.end / rate for link in links]
    starts_s[0], ends_s[-1] = selected.start / rate, (links[-1].position + chain[-1].found.tracks[0].end) / rate
    cuts_s = _cuts(links, starts_s, ends_s, Window(edge_s, every_s=settings.every), job_s)
    for begin_s, end_s in pairwise([*cuts_s, math.inf]):
        owner = first = bisect_right(ends_s, begin_s + SAME_TIME_S)
        stop = bisect_left(starts_s, end_s - SAME_TIME_S)
        while links[first].offset and starts_s[first] > begin_s - lead_in_s:
            first -= 1
        while stop < len(links) and links[stop].offset and starts_s[stop] < end_s + lead_out_s:
            stop += 1
        job, found, shift = chain[owner].job, chain[owner].found, links[owner].position
        is_first_job = begin_s < starts_s[owner] + (settings.every or 0)
        stretch = ChainStretch(
            links=tuple(replace(link, position=link.position - shift) for link in links[first:stop]),
            found=replace(found, tracks=found.tracks[:1]) if is_first_job else Contents(found.tracks[:1], {}, {}),
            span=Window(begin_s - shift / rate, end_s - shift / rate, settings.every),
            first=selected.start - links[owner].offset,
            stop=round(ends_s[stop - 1] * rate) - shift,
            clock=job.clock,
        )
        yield replace(job, stretch=stretch)


def _positioned(links: Sequence[Link]) -> list[Link]:
    placed = [links[0]]
    for link in links[1:]:
        position = placed[-1].end
        if not link.offset and link.run_time and (zero := links[0].run_time):
            position = max(position, round((link.run_time - zero).total_seconds() * link.rate))
        placed.append(replace(link, position=position))
    return placed


def _cuts(
    links: Sequence[Link], starts_s: Sequence[float], ends_s: Sequence[float], grid: Window, job_s: float | None
) -> list[float]:
    """Choose where jobs begin. A cut in a gap costs nothing. One in a run has some seconds heard twice."""

    def interval_of(time_s: float) -> int:
        return math.floor((time_s - grid.begin_s + SAME_TIME_S) / (grid.every_s or 1))

    def next_edge_s(time_s: float) -> float:
        return grid.edge_s(interval_of(time_s - 2 * SAME_TIME_S) + 1)

    cuts_s: list[float] = []
    for index, (link, start_s, end_s) in enumerate(zip(links, starts_s, ends_s, strict=True)):
        before_s = grid.edge_s(interval_of(start_s))
        is_due = not job_s or (bool(cuts_s) and start_s >= cuts_s[-1] + job_s)
        if not index or (not link.offset and before_s >= ends_s[index - 1] - SAME_TIME_S):
            cuts_s.append(before_s)
        elif is_due and cuts_s[-1] < next_edge_s(start_s) < end_s - _LAST_FRAME_S:
            cuts_s.append(next_edge_s(start_s))
        if link.seeks_exactly and job_s:  # Any other file would be decoded from its start for each job.
            while (cut_s := next_edge_s(max(start_s, cuts_s[-1] + job_s))) < end_s - _LAST_FRAME_S:
                cuts_s.append(cut_s)
    return cuts_s
