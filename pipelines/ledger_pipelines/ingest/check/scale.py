"""Tells whether claims run from 0 to 1 or from 0 to 100, or that they do not say."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from ledger_pipelines.config.hints import Form
from ledger_pipelines.engine import literal
from ledger_pipelines.ingest.find.state import Reading, Run
from ledger_pipelines.ingest.read.staging import Part
from ledger_pipelines.ingest.read.tally import ENOUGH_CLAIMS, Claims
from ledger_pipelines.ingest.rows import Refusal
from ledger_pipelines.text import first_few

_ONE_SCALE = "Write them all on one scale, or add a claimed_confidence_scale column."
_AGENTS_LISTED = 5
# Beside this many fractions, a claim of exactly 1 is more likely one of them than 1 in 100.
_SEVERAL = 3
#: The two problems of a claim that does not fit its file's scale.
ABOVE_SCALE = "claimed_confidence is not between 0 and 1, the scale of its source"
_BELOW = "claimed_confidence looks like a fraction, but its source runs to 100 and it has no % sign"

#: By reading and agent.
_Claims = dict[int, dict[str, Claims]]


def settle_scales(run: Run, parts: Sequence[Part]) -> None:
    """Give a scale or a refusal to each file with claims that state none."""
    claims = {
        n: tally.claims for part in parts for n, tally in part.tallies.items() if tally.claims
    }
    by_source: dict[tuple[str, str], list[Reading]] = defaultdict(list)
    for reading in run.readings:
        reading.scale = reading.recipe.scale
        # Claims of 0 are the same on both scales, and say nothing worth remembering.
        telling = any(agent.highest for agent in claims.get(reading.number, {}).values())
        if telling and not reading.refusal and not reading.scale:
            by_source[reading.source, reading.recipe.claim_column].append(reading)
    for (source, column), group in by_source.items():
        known = [log for log in run.manifest.logs if log.scale and log.scale_column == column]
        of_source = {log.scale for log in known if log.source == source}
        remembered, new = set(), []
        for reading in group:
            before = reading.file.before
            own = before.scale if before and before.scale_column == column else None
            if found := own or (next(iter(of_source)) if len(of_source) == 1 else None):
                if found == 1 and (mixed := _disagreement(claims[reading.number], ENOUGH_CLAIMS)):
                    reading.refuse(mixed)
                else:
                    reading.scale = found
                    remembered.add(found)
            elif reading.recipe.source.kind == "sqlite":
                reading.scale = 100  # That is the scale of its schema.
            else:
                new.append(reading)
        for found in sorted(remembered):
            run.notes.append(f"{source}: claims were read on the scale 0–{found}, as remembered.")
        if new:
            run.notes += _infer_together(source, new, claims)


def with_scale_problems(run: Run, part: Part, rows: str) -> str:
    """Return SQL for a part's `rows`, in which a claim that is off its file's scale is invalid."""
    if not (problem := off_scale_problem(run, part)):
        return rows
    return f"""(select * replace (coalesce(problem, {problem}) as problem,
        if(problem is null, claim::varchar, problem_cell) as problem_cell) from {rows})"""


def off_scale_problem(run: Run, part: Part) -> str | None:
    """Return SQL for the problem of a claim that does not fit its file's scale, if any has it."""
    above, below = [], []
    for number, tally in part.tallies.items():
        # A database is read whole, so a claim or two with none above 1 have no neighbours.
        whole = sum(tally.claims.values(), Claims())
        is_database = run.readings[number].recipe.source.kind == "sqlite"
        if is_database and not whole.points and whole.fractions < _SEVERAL:
            continue
        for agent, claims in tally.claims.items():
            if run.readings[number].scale == 1 and claims.points:
                above.append(number)
            elif run.readings[number].scale == 100 and claims.has_stray_fractions:
                ones_too = claims.fractions >= _SEVERAL or not claims.points
                below.append((literal(f"{number} {agent}"), ones_too))
    rules = []
    if above:
        rules.append(f"when file in {above} and not is_within(claim, 1) then '{ABOVE_SCALE}'")
    for ones_too, is_low in ((True, "is_within(claim, 1)"), (False, "claim < 1")):
        if agents := ", ".join(agent for agent, ones in below if ones is ones_too):
            rules.append(
                f"when claim > 0 and {is_low} and file || ' ' || agent_id in ({agents})"
                f" then '{_BELOW}'"
            )
    return f"case when claim_scale is not null then null {' '.join(rules)} end" if rules else None


def _infer_together(source: str, readings: list[Reading], claims: _Claims) -> list[str]:
    """Give files the scale that their claims show together, and return the notes.

    Where they disagree, each file that has enough claims speaks for itself.
    """
    form = readings[0].recipe.form
    pooled: dict[str, Claims] = defaultdict(Claims)
    for reading in readings:
        for agent, own in claims[reading.number].items():
            pooled[agent] += own
    try:
        found = infer(pooled, form)
    except Refusal as refusal:
        notes = []
        for reading in readings:
            own = sum(claims[reading.number].values(), Claims())
            if len(readings) > 1 and (own.points or own.fractions >= ENOUGH_CLAIMS):
                notes += _infer_together(reading.name, [reading], claims)
            else:
                reading.refuse(str(refusal))
        return notes
    shown = any(agent.fractions or agent.points for agent in pooled.values())
    for reading in readings:
        reading.scale, reading.scale_is_guess = found, not shown
    if not shown:
        return [f"{source}: claims are all 0 or 1, and were read on the scale 0–1 for now."]
    overrule = f"{form.key('scale')} overrides it"
    return [f"{source}: inferred that claims are on the scale 0–{found}; {overrule}."]


def infer(agents: Mapping[str, Claims], form: Form = Form.FLAGS) -> int:
    """Return the scale that the claims show, or raise `Refusal` if they leave doubt."""
    if mixed := _disagreement(agents):
        raise Refusal(mixed)
    total = sum(agents.values(), Claims())
    if not any(claims.apparent_scale == "points" for claims in agents.values()):
        return 1
    if total.highest <= 10 and total.points >= ENOUGH_CLAIMS:
        raise Refusal(
            f"its claims go no higher than {total.highest:g}, so their scale is ambiguous: they "
            "may be ratings out of 5 or 10, which must be made 0–1 or 0–100 first. If they are "
            f"percentages, give {form.spell(scale=100)}."
        )
    return 100


def _disagreement(agents: Mapping[str, Claims], at_least: int = 1) -> str | None:
    """Return the refusal of two scales side by side. Under `at_least` fractions are let pass."""

    def named(scale: str) -> str:
        """Return the names of the first few agents whose claims look so."""
        names = sorted(
            agent
            for agent, claims in agents.items()
            if claims.apparent_scale == scale
            and (scale == "points" or claims.fractions >= at_least)
        )
        return first_few([repr(name[:80]) for name in names], _AGENTS_LISTED)

    if named("fractions") and named("points"):
        return (
            f"the scale of its claims is ambiguous: they run 0–1 for {named('fractions')} and "
            f"0–100 for {named('points')}. {_ONE_SCALE}"
        )
    if named("mixed"):
        return (
            f"the scale of its claims is ambiguous: those of {named('mixed')} lie partly under 1 "
            f"and partly above. {_ONE_SCALE}"
        )
    return None
