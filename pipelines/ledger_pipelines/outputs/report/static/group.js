// The view of one group, drawn when it is asked for.

const { policy, tables } = JSON.parse(document.getElementById("data").textContent);

function rowsOf({ groups, sizes, ...columns }, group) {
  const run = groups.indexOf(group);
  if (run < 0) return [];
  const start = sizes.slice(0, run).reduce((sum, size) => sum + size, 0);
  return Array.from({ length: sizes[run] }, (_, index) =>
    Object.fromEntries(Object.entries(columns).map(([name, values]) => [name, values[start + index]])));
}

const VERDICTS = {
  calibrated: "Its claims match its record",
  overconfident: "It is overconfident",
  underconfident: "It is underconfident",
  mixed: "Its claims are too high at some scores and too low at others",
  undecided: "Its claims are not yet shown to hold, or to be off",
};

const LEFT_OUT = {
  errors_only_count: "from a verifier that reports only errors",
  hand_picked_count: "from hand-picked reviews",
  other_judge_count: "from a judge version that is not current",
  judge_only_count: "from a judge, which only sort the decisions for people’s checks",
  careless_count: "from a flagged reviewer",
  unwatched_count: "on days that went mostly ungraded",
  too_recent_count: "not yet due or settled",
};

const claimAndAccuracy = (own) => own.told_apart ?? [percent(own.weighted_confidence), percent(own.accuracy)];

function verdictSentence(group) {
  const [own] = group.summary;
  const [claim, accuracy] = claimAndAccuracy(own);
  if (own.accuracy === null) return ["Its accuracy is ", unknown(), `: ${own.reason} (${basisOf(group)}).`];
  if (own.weighted_confidence === null) return [`It has no graded claim to judge, and is right ${accuracy} of the time (${basisOf(group)}).`];
  return [
    element("b", `${VERDICTS[own.assessment]}:`),
    ` it claims ${claim} on average and is right ${accuracy} of the time (${basisOf(group)}).`,
    // An average cannot show errors that cancel.
    own.assessment === "mixed" && own.worst_bucket !== null &&
      ` Where it claims ${percent(own.worst_bucket_claim)}, it is right ${percent(own.worst_bucket_accuracy)} of the time.`,
    own.change_began_on && ` That is over the whole period, and its errors have risen since about ${dayName(own.change_began_on)}.`,
  ];
}

function facts({ summary: [own], savings: [saved] }) {
  const fact = (name, figure, detail) => element("div", element("dt", name), element("dd", element("b", figure), element("small", detail)));
  return element(
    "dl.facts",
    own.current_share !== null && fact("Went unreviewed", portion(own.current_share), "Of its decisions in the last week, as its log has them."),
    saved?.went_ahead > saved?.derived_count && fact("Errors that escaped", estimatedCount(saved.errors_escaped, saved.errors_escaped_low, saved.errors_escaped_high),
      `Among ${counted(saved.went_ahead, "decision")} that went ahead.${saved.errors_caught ? ` Reviewers caught ${whole(saved.errors_caught)} more.` : ""}`),
    fact("Is right", own.accuracy === null ? unknown() : claimAndAccuracy(own)[1],
      own.accuracy === null ? "No verdict counts yet." : `Likely ${interval(own.accuracy_low, own.accuracy_high)} (a 95% interval).`),
    own.ece !== null && fact("Calibration error", percent(own.ece), `The mean gap from claim to accuracy. Chance alone gives ${percent(own.ece_noise_floor)}.`),
    own.auroc !== null && fact("Ranks right first", percent(own.auroc), "How often a right answer claims more than a wrong one. 50% is a coin toss."),
  );
}

// The first screen's picture, with one group's figures.
function choice({ choices }) {
  const fleetwide = document.getElementById("choice");
  if (!fleetwide || !choices.length) return null;
  const figure = fleetwide.cloneNode(true);
  const bar = (tag, share) => Object.assign(element(tag), { value: share ?? 0 });
  figure.removeAttribute("id");
  figure.querySelector("tbody").replaceChildren(...choices.map(({ is_own, now, later, cells: [tolerance, ...figures] }) =>
    element(is_own ? "tr.own" : "tr",
      element("th", tolerance),
      element("td", Object.assign(element("span.bar", bar("progress.later", later), bar("progress", now)), { ariaHidden: true })),
      figures.map((text) => element("td", text)))));
  return figure;
}

function obstacles({ summary: [own] }) {
  const names = [...(own.blocked_by ?? []), own.held_because].map((name) => policy.obstacles[name]).filter(Boolean);
  if (own.held_because === "retired") return element("p", "It is retired, so the profile sends all of its work to review.");
  return names.length > 0 && element("p.obstacles", element("b", "In the way: "), `${names.join("; ")}.`,
    own.possible_share > 0 && percent(own.possible_share) !== percent(own.safe_share) && ` Without that, ${percent(own.possible_share)} might go unreviewed.`);
}

// Why the corrected figures are not the plain ones, and what they leave out.
function caveats({ summary: [own] }) {
  const notes = [];
  const leftOut = Object.entries(LEFT_OUT).filter(([name]) => own[name]).map(([name, why]) => `${whole(own[name])} ${why}`);
  if (own.accuracy !== null && percent(own.accuracy) !== percent(own.empirical_rate)) {
    const why = own.graded_count < own.attempts
      ? `The plain rate counts all ${whole(own.attempts)} verdicts, and the corrected one only the ${whole(own.graded_count)} that form a fair sample.`
      : "The plain rate counts every verdict alike; the corrected one lets each stand for the ungraded decisions like it.";
    notes.push([element("b", `Why ${percent(own.accuracy)}, when the plain rate is ${percent(own.empirical_rate)}? `), why]);
  }
  if (leftOut.length) notes.push(`Verdicts left out of its record: ${leftOut.join("; ")}.`);
  if (own.accuracy !== null && own.unknown_share >= 0.01) notes.push(`No sample stands for ${percent(own.unknown_share)} of its decisions, so the interval allows for any accuracy there.`);
  if (own.rests_on === "judge") notes.push(["These figures rest on a machine’s verdicts, which people have checked too little."]);
  if (own.item_column) notes.push([`Decisions that share a value of “${own.item_column}” are taken to be about one item, so they count for less.`]);
  if (own.record_since) notes.push([`Its trust, its correction and its floors rest on decisions since ${dayName(own.record_since)}.`,
    !own.change_began_on && [" Their accuracy is ", rate(own.record_accuracy), "."]]);
  if (own.labels_needed) notes.push(`It has ${whole(own.settled_count)} of the ${whole(policy.min_outcomes)} settled verdicts that earn trust.`);
  if (own.abstained_count) notes.push(`It abstained ${counted(own.abstained_count, "time")}, which is in no rate.`);
  return notes.length ? notes : [own.attempts ? "The plain and corrected rates agree, and no verdict was left out." : "Nothing has been measured yet."];
}

const commandLine = (command) => command && element("p.command", element("code", command), element("button.copy", "Copy"));

function actionItem(action) {
  return element(`li.action.${action.severity}`,
    element("p", element("b", prose(action.title)), " ", action.severity === "critical" && element("span.urgent", "Critical"), " ", action.is_new && element("span.new", "New")),
    element("p.why", prose(action.detail)),
    commandLine(action.command));
}

function actionPanel(title, actions, none) {
  return panel(title, actions.length ? element("ul", actions.map(actionItem)) : element("p", none));
}

function basisPanel(group) {
  return panel("What the figures rest on", caveats(group).map((text) => element("p", text)),
    group.kept.map((row) => element("p", element("b", `${row.title}. `), prose(row.detail))));
}

function alertPanel({ alerts }) {
  return alerts.length > 0 && panel("Open alerts", element("ul", alerts.map((alert) => element(`li.action.${alert.severity}`, prose(alert.message)))));
}

// Panels that are one click down. With nothing to show there is no fold.
function fold(id, title, panels, open = false) {
  const summary = Object.assign(element("summary", element("b", title)), { id: `${id}-summary` });
  return panels.some(Boolean) && Object.assign(element("details.fold", summary, element("div.panels", panels)), { id, open });
}

function groupParts(group) {
  const draw = (...panels) => panels.map((each) => each(group, policy));
  const [own] = group.summary;
  const doneBy = (who) => group.actions.filter((action) => action.done_by === who);
  return [
    element("p.lede", prose(own.summary)),
    element("div.opening", choice(group), element("div.answer", element("p", verdictSentence(group)), obstacles(group))),
    facts(group),
    element("div.panels",
      actionPanel("To do", doneBy("person"), "Nothing needs a person."),
      actionPanel(own.loads_profile ? "What the next profile does by itself" : "What the profile would do, if this agent loaded it", doneBy("profile"), "It changes nothing."),
      draw(floorPanel, reliabilityPanel)),
    policy.dated && fold("time", "Errors over time, drift and late verdicts", draw(errorsPanel, driftPanel, lagPanel), group.drift[0].drift_state === "open"),
    fold("claims", "Claims and zones in detail", draw(bucketPanel, zonePanel)),
    fold("signals", "Signals and evidence tags", draw(signalPanel, weightPanel, evidencePanel)),
    fold("basis", "Notes and alerts", draw(basisPanel, alertPanel)),
  ];
}

function fillGroup(title, ...parts) {
  document.getElementById("group-name").replaceChildren(element("span", title));
  document.getElementById("group-body").replaceChildren(element("div", parts));
  drawWaitingCharts();
}

function drawGroup(number, [agent, task]) {
  const group = Object.fromEntries(Object.entries(tables).map(([name, columns]) => [name, rowsOf(columns, number)]));
  const [own] = group.summary;
  const title = [element("bdi", agent), " / ", element("bdi", task), " ", own ? trustMark(own.trust_basis) : null];
  fillGroup(title, own ? groupParts(group) : [blank("This group’s charts were left out to keep the file small."), commandLine(group.order[0].command)]);
}
