// One function per panel of a group. Each takes the group's rows by table, and the policy.

const panel = (title, ...content) => element("div", element("h3", title), content);
const blank = (...why) => element("div.blank.hatched", element("span", why));
const basisOf = ({ summary: [own] }) => graded(own.graded_count, own.decision_count);

// The part of a calibrator that lies over the claims made. It is flat beyond its last knots.
function between(knots, from, to) {
  const at = (x) => {
    const [before, after] = [knots.findLast((knot) => knot.x <= x) ?? knots[0], knots.find((knot) => knot.x > x) ?? knots.at(-1)];
    return { x, y: before.y + (after.y - before.y) * (after.x > before.x ? (x - before.x) / (after.x - before.x) : 0) };
  };
  return [at(from), ...knots.filter(({ x }) => x > from && x <= to).map(({ x, y }) => ({ x, y })), at(to)];
}

function reliabilityPanel(group, policy) {
  const title = "Is 80% really 80%?";
  const known = group.buckets.filter((row) => row.accuracy !== null && row.weighted_confidence !== null);
  if (!group.buckets.length) return panel(title, blank("It made no claim."));
  if (!known.length) return panel(title, blank(`Unknown: ${group.summary[0].reason} (${basisOf(group)}).`));

  const solid = (row) => row.graded_count >= policy.min_graded;
  const point = (row) => ({
    x: row.weighted_confidence,
    y: row.accuracy,
    tip: [
      `Claims ${percent(row.weighted_confidence)}, is right ${percent(row.accuracy)} (${interval(row.accuracy_low, row.accuracy_high)})`,
      graded(row.graded_count, row.decisions),
    ],
  });
  const lowest = Math.min(...known.flatMap((row) => [row.conf_bucket / 100, row.accuracy_low]));
  const min = lowest >= 0.5 ? 0.5 : 0;
  const method = group.calibrator[0].method;
  const knots = between(group.calibrator, Math.max(min, group.buckets[0].conf_bucket / 100), group.buckets.at(-1).conf_bucket / 100 + 0.1);
  const thin = known.filter((row) => !solid(row));
  const series = [
    known.some(solid) && dots(known.filter(solid).map(point), BLUE, { label: "Is right, 95% interval" }),
    thin.length && dots(thin.map(point), BLUE, { backgroundColor: "#fff", label: `Under ${policy.min_graded} graded` }),
    ...known.map((row) => line(upright(row.weighted_confidence, row.accuracy_low, row.accuracy_high), solid(row) ? BLUE : PALE, { borderWidth: 1.5 })),
    method !== "identity" && line(knots, PLUM, { label: "As the profile corrects it", clip: 0 }),
    guide([{ x: min, y: min }, { x: 1, y: 1 }], MUTED, { label: "Claims hold" }),
  ];
  const since = group.summary[0].record_since;
  return panel(
    title,
    element("p", "Below the dashed line claims are too high, and above it too low. ",
      method === "identity" ? "The profile leaves them as they are."
        : since ? `The correction rests on decisions since ${dayName(since)}, and the points on the whole window.`
        : null),
    plot({
      title: "Accuracy against claimed confidence; the figures are in the table of claims",
      size: "tall",
      series: series.filter(Boolean),
      x: shareAxis("Claim", { min, max: 1 }),
      y: shareAxis("Is right", { min, max: 1 }),
      labels: known.map((row) => ({ x: row.weighted_confidence, y: row.accuracy_high, text: whole(row.graded_count) })),
    }),
    note("The number over each point counts its graded decisions."),
  );
}

function bucketPanel(group) {
  const rows = group.buckets.toReversed().map((row) => [
    element("small", bucketName(row.conf_bucket)),
    row.told_apart?.[0] ?? rate(row.weighted_confidence),
    accuracyWithInterval(row, row.told_apart?.[1]),
    `${whole(row.graded_count)}/${whole(row.decisions)}`,
    rate(row.empirical_rate),
    verdictMark(row.assessment),
  ]);
  if (!rows.length) return panel("Claims, range by range", blank("It made no claim."));
  const buckets = table(["Range", ">Claims", ">Is right", ">Graded", ">Plain rate", "Verdict"], rows);
  buckets.classList.add("buckets");
  return panel("Claims, range by range", buckets, note("The plain rate is right verdicts over all verdicts. “Is right” corrects it for which decisions were graded."));
}

function timeSpan(group, policy) {
  const days = [...group.days, ...group.drift_days].map((row) => row.day);
  const origin = Date.parse(policy.window_end);
  const [from, to] = [Math.min(...days), Math.max(...days, 0)];
  return { origin, from: Math.min(from, to - 6), to, name: (day) => dayName(origin + day * DAY) };
}

// The two error rates that the sentence gives and the chart draws: the drift's, if one is open.
function comparedPeriods({ drift: [drift], weeks: [weeks] }, policy, { origin, name }) {
  if (drift.drift_state === "open") {
    const began = (Date.parse(drift.change_began_on) - origin) / DAY;
    return {
      began,
      sentence: `Since about ${name(began)}, ${whole(drift.errors_since_change)} of ${counted(drift.outcomes_since_change, "outcome")} were wrong (${percent(drift.error_rate)}), where the earlier record predicts ${percent(drift.expected_rate)}.`,
      levels: [["Since then", drift.error_rate, began, 0], ["Predicted", drift.expected_rate, began, 0]],
    };
  }
  const [recent, before] = [weeks.recent_accuracy, weeks.baseline_accuracy].map((share) => (share === null ? null : 1 - share));
  const said = (share, count) => (share === null ? "no verdict" : `${percent(share)} wrong, of ${counted(count, "verdict")}`);
  const start = 0.5 - policy.recent_days;
  return {
    began: null,
    sentence: `The ${policy.recent_days} days to ${name(0)}: ${said(recent, weeks.recent_count)}. The ${policy.baseline_days} before: ${said(before, weeks.baseline_count)}.`,
    levels: [[`Last ${policy.recent_days} days`, recent, start, 0], [`The ${policy.baseline_days} before`, before, start - policy.baseline_days, start]],
  };
}

function errorsPanel(group, policy) {
  const title = "Errors over time";
  if (!group.days.length) return panel(title, blank("Unknown: no dated decision has a verdict."));

  const span = timeSpan(group, policy);
  const { origin, from, to, name } = span;
  const { began, sentence, levels } = comparedPeriods(group, policy, span);
  const step = group.days[0].step;
  const daily = group.days.map((row) => ({
    x: row.day,
    y: 1 - row.correct_count / row.attempts,
    tip: `${step > 1 ? `${step} days to ` : ""}${name(row.day)}: ${whole(row.attempts - row.correct_count)} of ${whole(row.attempts)} wrong`,
  }));
  const most = Math.max(...group.days.map((row) => row.attempts));
  const max = Math.min(1, Math.ceil(10 * Math.max(0.15, ...daily.map(({ y }) => y), ...levels.map(([, share]) => share)) + 0.2) / 10);
  const series = [
    ...levels.map(([label, share, start, end], index) =>
      share !== null && line(level(share, Math.max(from, start), Math.min(to, end)), INK, { label: `${label}: ${percent(share)}`, ...(index ? { borderWidth: 1.5, borderDash: DASHED } : { borderWidth: 3 }) })),
    dots(daily, `${BLUE}99`, { borderWidth: 0, pointRadius: group.days.map((row) => 1.5 + 2 * Math.sqrt(row.attempts / most)), label: step > 1 ? `${step} days` : "One day" }),
    began !== null && began >= from && guide(upright(began, 0, max), RED),
  ];
  return panel(
    title,
    element("p", sentence),
    plot({
      title,
      series: series.filter(Boolean),
      x: dayAxis(origin, from, to),
      y: shareAxis("Wrong", { min: 0, max }),
      labels: began !== null && began >= from ? [{ x: began, y: max, text: name(began), colour: RED }] : [],
    }),
    note("Each dot is the plain share of wrong verdicts, by day of decision. Chance, selective review and late verdicts move the dots too; the drift test allows for those."),
  );
}

function driftPanel(group, policy) {
  const title = "Has it drifted?";
  const [drift] = group.drift;
  const wait = drift.days_to_detect === null ? ""
    : ` At this volume, drift would take ${drift.days_to_detect > 365 ? "more than a year" : `about ${counted(Math.ceil(drift.days_to_detect), "day")}`} to show.`;
  const answers = {
    open: () => `Yes. Errors rose from about ${dayName(drift.change_began_on)}, and the alert opened on ${dayName(drift.opened_on)}.`,
    steady: () => `No drift is seen.${wait}`,
    too_thin: () => `Too few outcomes arrive to tell.${wait}`,
    warming_up: () => "It is too early to tell: there are not yet enough dated outcomes to compare with.",
  };
  const answer = answers[drift.drift_state]();
  if (!group.drift_days.length) return panel(title, blank(answer));

  const { origin, from, to, name } = timeSpan(group, policy);
  const threshold = policy.drift_threshold;
  const data = group.drift_days.map((row) => ({ x: row.day, y: row.statistic, tip: `${name(row.day)}: ${row.statistic}` }));
  return panel(
    title,
    element("p", answer),
    plot({
      title: "The drift statistic over time",
      series: [line(data, BLUE, { pointRadius: data.length > 1 ? 0 : 3, pointStyle: "circle" }), guide(level(threshold, from, to), RED)],
      x: dayAxis(origin, from, to),
      y: axis("Evidence", { min: 0, suggestedMax: 1.4 * threshold }),
      labels: [{ x: from, y: threshold, text: `Alert above ${threshold}`, colour: RED }],
    }),
    note("Drift is a lasting rise in errors. The line is the evidence for one, by the day on which outcomes came. It starts once the group has a reference period."),
  );
}

function zonePanel(group, policy) {
  const title = "Claims and zones";
  if (!group.histogram.length) return panel(title, blank("It made no claim."));

  const bars = group.histogram.map((row) => ({
    x: (row.points + 1) / 100,
    y: row.decisions,
    tip: `${row.points}–${row.points + 2}%: ${counted(row.decisions, "decision")}`,
  }));
  const outline = bars.flatMap(({ x, y }) => [{ x: x - 0.0085, y: 0 }, ...level(y, x - 0.0085, x + 0.0085), { x: x + 0.0085, y: 0 }]);
  const place = (row) => policy.zones.findIndex((zone) => zone.name === row.zone);
  const rows = group.zones.toSorted((a, b) => place(b) - place(a)).map((row) => [
    [element("bdi", row.zone), row.zone_derived && "*"],
    accuracyWithInterval(row),
    `${whole(row.graded_count)}/${whole(row.decisions)}`,
    row.expected_errors === null ? unknown() : estimatedCount(row.expected_errors, row.expected_errors_low, row.expected_errors_high),
  ]);
  return panel(
    title,
    plot({
      title: "A histogram of the claims, over the zones of the config",
      series: [line(outline, BLUE, { borderWidth: 0, fill: "origin" }), dots(bars, BLUE, { pointRadius: 0, pointHoverRadius: 0 })],
      x: shareAxis("Claim", { min: 0, max: 1, grid: { display: false } }),
      y: axis("Decisions", { min: 0, ticks: { precision: 0, maxTicksLimit: 5 }, grid: { display: false } }),
      bands: policy.zones.map((zone, index) => ({ from: zone.floor, to: policy.zones[index + 1]?.floor ?? 1, text: zone.name })),
    }),
    element("div.zones", table(["Zone", ">Is right", ">Graded", ">Wrong answers"], rows)),
    note(group.zones.some((row) => row.zone_derived) ? "* Not logged: placed by the config’s floors. " : "The table goes by the zone as logged, over the whole period. ", "Wrong answers include those that reviewers caught."),
  );
}

function floorPanel(group, policy) {
  const title = "Where should the floor be?";
  const zones = policy.zones.toReversed().flatMap((zone) => group.floors.filter((row) => row.zone === zone.name));
  const [top] = zones;
  if (!top) return panel(title, blank("No zone lets its work go unreviewed."));

  const tolerated = (row) => `${setting(row.tolerance)}${row.tolerance_of === "all" ? " of all work" : ""}`;
  // Where the log does not say how work was routed, nothing shows that this floor is in force.
  const current = group.summary[0].current_share === null ? "Floor as set" : "Floor today";
  const rows = zones.map((row) => [
    element("bdi", row.zone),
    tolerated(row),
    row.current_floor === null ? "closed" : row.in_use ? String(row.current_floor) : "not in use",
    row.redundant ? "none" : row.certified_floor === null ? "not yet shown" : String(row.certified_floor),
  ]);
  const listing = [
    table(["Zone", ">Errors tolerated", `>${current}`, ">Certified floor"], rows),
    zones.filter((row) => row.reason || row.remedy).map((row) =>
      element("p", element("bdi", row.zone), row.reason ? prose(` has no certified floor at ${tolerated(row)}: ${row.reason}. `) : " could take more. ", prose(row.remedy))),
    note("A floor is the lowest score, from 0 to 1, that a zone takes. A zone’s share includes its spot checks.",
      !group.summary[0].loads_profile && " The certified floors are not in force, as this agent does not load the profile.",
      top.new_formula && " The curve and the certified floors are on the new score, and the other floors on the old."),
  ];

  // The curve stops at a zone that has traffic and no sample: other zones cannot speak for it.
  const unsampled = policy.zones.findLastIndex((zone) =>
    group.zones.some((row) => row.zone === zone.name && row.accuracy === null && row.decisions > 0.01 * group.summary[0].decision_count));
  const reach = policy.zones.slice(unsampled + 1).map((zone) => zone.name);
  const share = unsampled < 0 ? 1 : group.zones.filter((row) => reach.includes(row.zone)).reduce((sum, row) => sum + row.decisions, 0) / group.summary[0].decision_count;
  const curve = group.tradeoff.filter((row) => row.automation_share <= share + 1e-4).map((row) => ({
    x: row.automation_share,
    y: row.error_rate,
    low: row.error_rate_low,
    high: row.error_rate_high,
    tip: `Floor ${row.floor}: takes ${percent(row.automation_share)}, of which ${percent(row.error_rate)} wrong`,
  }));
  if (!curve.length) return panel(title, blank("Unknown: no sample stands for its highest claims."), listing);

  const mark = (name, floor, x, y, colour, options) =>
    floor !== null && y !== null &&
    dots([{ x, y, tip: `${name} ${floor}: takes ${percent(x)}, of which ${percent(y)} wrong` }], colour, { label: `${name} ${floor}`, borderWidth: 2, ...options });
  const marks = [
    mark("Certified floor", top.certified_floor, top.automation_share, top.error_rate, PLUM, { pointStyle: "rectRot", pointRadius: 5 }),
    top.in_use && mark(current, top.current_floor, top.current_share, top.current_error_rate, INK, { backgroundColor: "transparent", pointRadius: 7, pointHoverRadius: 8 }),
  ].filter(Boolean);
  // A tolerance of all work allows a zone more errors, the less of the work it takes.
  const allowed = (x) => (top.tolerance_of === "all" ? top.tolerance / x : top.tolerance);
  const limit = Array.from({ length: 100 }, (_, index) => (index + 1) / 100).map((x) => ({ x, y: allowed(x) }));
  const highest = Math.max(2 * top.tolerance, ...[...curve, ...marks.map((each) => each.data[0])].map((point) => point.y));
  return panel(
    title,
    element("p", "What ", element("bdi", top.zone), " would let through as its floor is lowered."),
    plot({
      title: "The error rate of the decisions above a floor, against their share",
      size: "middle",
      series: [
        ...marks,
        line(curve, BLUE, { pointRadius: curve.length < 8 ? 2 : 0, pointStyle: "circle" }),
        guide(limit, RED, { clip: 0 }),
        ...band(curve, "95% interval"),
      ],
      x: shareAxis("Share of decisions that it takes", { min: 0, max: 1 }),
      y: shareAxis("Wrong", { min: 0, max: Math.min(1, Math.ceil(23 * highest) / 20) }),
      labels: [{ x: 0.9, y: allowed(0.9), text: `${tolerated(top)} tolerated`, colour: RED }],
    }),
    listing,
  );
}

function lagPanel(group) {
  const title = "How soon verdicts come";
  const [lag] = group.lag;
  const overdue = lag.overdue_count ? ` Overdue: ${counted(lag.overdue_count, "decision")}.` : "";
  if (!group.lag_curve.length) return panel(title, blank(`Unknown: no verdict is timed.${overdue}`));

  const data = group.lag_curve.map((row) => ({ x: row.lag_hours, y: row.resolved_share, tip: `${percent(row.resolved_share)} within ${duration(row.lag_hours)}` }));
  // The last few verdicts can take far longer than the rest, and would squeeze the curve.
  const end = Math.min(data.at(-1).x, 2 * lag.p95_lag_hours) * 1.05 || 1;
  const [unit, hours] = end > 72 ? ["Days", 24] : end > 2 ? ["Hours", 1] : end > 1 / 30 ? ["Minutes", 1 / 60] : ["Seconds", 1 / 3600];
  // Thinned points are joined by a slope, and a real jump is drawn as one.
  const curve = [{ x: 0, y: 0 }, ...data].flatMap((point, index, all) => {
    const [x, before] = [point.x / hours, all[index - 1]?.y ?? 0];
    return [...(point.y - before > 0.06 ? [{ x, y: before }] : []), { ...point, x }];
  });
  return panel(
    title,
    element("p", `Half come within ${duration(lag.median_lag_hours)}, and 95% within ${duration(lag.p95_lag_hours)} (${whole(lag.timed_count)} timed).${overdue}`),
    plot({
      title: "The share of verdicts that have come, against the time since the decision",
      series: [line([...curve, { x: Math.max(curve.at(-1).x, end / hours), y: 1 }], BLUE, { clip: 1 })],
      x: axis(`${unit} since the decision`, { min: 0, max: end / hours, ticks: { includeBounds: false } }),
      y: shareAxis("Verdicts in", { min: 0, max: 1 }),
    }),
    note("Among decisions that get a verdict, allowing for those still to come.",
      lag.lag_outgrows_window && " The group is young for such lags, so longer ones may be out of sight."),
  );
}

function signalPanel(group) {
  if (!group.signals.length) return null;

  const [{ row_count: count }] = group.signals;
  const rows = group.signals.map((row) => [
    element("bdi", row.signal),
    rate(row.coverage),
    rate(row.auroc),
    row.gives_verdict_away ? "Gives the verdict away" : row.earns_keep === null ? unknown() : row.earns_keep ? "Yes" : "No",
  ]);
  return panel(
    "Signals",
    element("p", hasLearnedScore(group) ? "The profile has a score learned from these signals." : "No score has been learned from these signals."),
    table(["Signal", ">Logged", ">Ranks right first", "Adds to the others"], rows),
    note("A signal is a measurement logged with a decision. It ranks right first when a right answer has a higher value than a wrong one: 50% is a coin toss, and under 50% lower values are better.", count > rows.length && ` The most telling ${rows.length} of ${whole(count)} signals.`),
  );
}

const hasLearnedScore = (group) => group.signals.some((row) => row.in_learned_score);

function weightPanel(group) {
  const title = "Signal weights";
  if (hasLearnedScore(group) || !group.weights.length) return null;

  const changed = group.weights.some((row) => row.published);
  const bar = (tag, weight) => {
    const node = element(tag);
    node.style.width = `${100 * weight}%`;
    return Boolean(weight) && node;
  };
  const listing = table(
    ["Signal", ">Before", ">After", " "],
    group.weights.map((row) => [element("bdi", row.signal), rate(row.current_weight), rate(row.proposed_weight), [bar("i.before", row.current_weight), bar("i", row.proposed_weight)]]),
  );
  for (const cell of listing.querySelectorAll("td:last-child")) cell.className = "bars";
  const { row_count: count } = group.weights[0];
  return panel(
    title,
    element("p", changed ? "New weights proved better, and are in the profile." : "No new weights are proposed."),
    listing,
    note("Outline: before. Filled: after.", count > group.weights.length && ` The heaviest ${group.weights.length} of ${whole(count)} signals.`),
  );
}

function evidencePanel(group) {
  const title = "Evidence tags";
  if (!group.tags.length) return null;

  const side = (share, count) => [rate(share), " ", element("small", `of ${whole(count)}`)];
  const rows = group.tags.map((row) => {
    const clear = row.difference_low > 0 || row.difference_high < 0;
    return [
      element("bdi", row.tag),
      element("small", bucketName(row.conf_bucket)),
      side(row.accuracy_with, row.graded_with),
      side(row.accuracy_without, row.graded_without),
      row.difference === null ? unknown()
        : [element(clear ? "b" : "span", points(row.difference)), " ", element("small", `${points(row.difference_low)} to ${points(row.difference_high)}`)],
    ];
  });
  const { row_count: count } = group.tags[0];
  return panel(
    title,
    element("p", "At about the same claim, is it right more often when it cites this evidence?"),
    table(["Tag", "Claims", ">With", ">Without", ">Difference, points"], rows),
    note(count > rows.length && `The clearest ${rows.length} of ${whole(count)} comparisons. `,
      `Bold: the 95% interval excludes 0, which chance alone gives in 1 comparison of 20.`),
  );
}
