"use strict";
// Text from the run reaches the document only as text nodes.

const ROW = 24;
const DEEPEST_INDENT = 14;
const MOST_LINKS = 40;
const MOST_LISTED = 2000;
const $ = (id) => document.getElementById(id);
const { nodes, overview } = JSON.parse($("data").textContent);
const view = { chosen: nodes[0], tab: "Details", query: "", rows: [], zoomed: null, scale: null };

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

function duration(micros) {
  const seconds = Math.floor(micros / 1e6);
  const pair = (n) => String(n % 60).padStart(2, "0");
  if (seconds < 1) return `${Math.floor(micros / 1e3)}ms`;
  if (seconds < 60) return `${(Math.floor(micros / 1e5) / 10).toFixed(1)}s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60 ? `${minutes}m${pair(seconds)}s` : `${Math.floor(minutes / 60)}h${pair(minutes)}m`;
}

function linkNodes() {
  const above = [];
  nodes.forEach((node, at) => {
    above[node.depth] = Object.assign(node, { at, parent: above[node.depth - 1], findings: [], below: 0 });
  });
  for (const node of nodes.toReversed()) {
    if (!node.parent) continue;
    node.parent.below += node.below + 1;
    node.parent.delegates ||= node.kind === "agent";
  }
  for (const finding of overview.findings) for (const at of finding.nodes) nodes[at].findings.push(finding);
  for (const at of overview.critical) nodes[at].critical = true;
  // A big run opens on its first level.
  for (const node of nodes) node.folded = nodes.length > 80 && node.depth > 0;
}

// Maps times to percentages of the timeline. A long stretch in which nothing ran shrinks to a sliver.
function scale(root) {
  const shown = root ? nodes.slice(root.at, root.at + root.below + 1) : nodes;
  const start = shown.reduce((time, node) => Math.min(time, node.start), Infinity);
  const end = shown.reduce((time, node) => Math.max(time, node.end), start + 1);
  const leaves = shown.filter((node) => !node.below).sort((a, b) => a.start - b.start);
  let [reached, gaps] = [start, []];
  for (const leaf of [...leaves, { start: end, end }]) {
    if (leaf.start - reached > Math.max((end - start) / 25, 1e7)) gaps.push([reached, leaf.start]);
    reached = Math.max(reached, leaf.end);
  }
  const busy = gaps.reduce((time, [from, to]) => time - (to - from), end - start);
  const sliver = Math.max(busy, 1) / 60;
  const squeezed = (time) =>
    gaps.reduce((at, [from, to]) => at - Math.min(Math.max((time - from) / (to - from), 0), 1) * (to - from - sliver), time - start);
  return { start, end, gaps, place: (time) => (100 * squeezed(time)) / squeezed(end) };
}

function stretch(className, from, to) {
  const element = make("span", className);
  const left = view.scale.place(from);
  element.style.left = `min(${left}%, ${left > 100 ? 200 : 100}% - 2px)`;
  element.style.width = `${view.scale.place(to) - left}%`;
  return element;
}

function gaps() {
  return view.scale.gaps.map(([from, to]) => Object.assign(stretch("gap", from, to), { title: `idle for ${duration(to - from)}` }));
}

function drawAxis() {
  const { start, end, place } = view.scale;
  const timeAt = (share) => {
    let [low, high] = [start, end];
    while (high - low > 1) [low, high] = place((low + high) / 2) < share ? [(low + high) / 2, high] : [low, (low + high) / 2];
    return low;
  };
  const ticks = [0, 25, 50].map((share) => {
    const tick = make("span", "tick", duration(timeAt(share)));
    tick.style.left = `${share}%`;
    return tick;
  });
  $("axis").replaceChildren(...gaps(), ...ticks, make("span", "tick last", duration(end)));
}

function drawRow(node, at) {
  const arrow = make("span", "arrow", node.below > 0 && !view.query && !(view.agentsOnly && !node.delegates) && (node.folded ? "▸" : "▾"));
  const label = make("span", "label", arrow,
    node.depth > DEEPEST_INDENT && make("span", "", `[${node.depth}]`),
    make("span", `glyph ${node.tone}`, node.kind === "model" && node.tone === "done" ? "◦" : node.glyph),
    make("span", "name", node.name),
    node.status !== "done" && make("span", node.tone, node.status),
    node.findings.length > 0 && make("b", "flag", "!"),
    node.summary);
  label.style.paddingLeft = `${16 * Math.min(node.depth, DEEPEST_INDENT)}px`;
  const isLong = view.scale.place(node.end) - view.scale.place(node.start) > 2;
  const looks = ["bar", node.tone === "failed" && "failed", node.replayed && "replayed", node.critical && isLong && "critical"];
  const row = make("div", `row is-${node.kind}${view.query && !node.hit ? " is-context" : ""}`, label,
    make("span", "figure", node.end > node.start && duration(node.end - node.start)),
    make("span", "figure wide", node.tokens),
    make("span", "figure wide", node.cost),
    make("span", "track", ...gaps(), stretch(looks.filter(Boolean).join(" "), node.start, node.end),
      ...node.holds.map(([from, to]) => stretch("bar hold", from, to))));
  Object.assign(row, { role: "treeitem", ariaLevel: node.depth + 1, ariaSelected: node === view.chosen });
  row.style.top = `${at * ROW}px`;
  row.onclick = (event) => (event.target === arrow || event.detail === 2 ? fold(node, !node.folded) : choose(node));
  return row;
}

// Only the rows in sight are in the document.
function drawRows() {
  const first = Math.max(Math.floor($("scroller").scrollTop / ROW) - 10, 0);
  const inSight = view.rows.slice(first, first + Math.ceil(innerHeight / ROW) + 20);
  $("rows").replaceChildren(...inSight.map((node, at) => drawRow(node, first + at)));
}

function layOut() {
  view.rows = [];
  const models = $("models").checked;
  for (let at = 0; at < nodes.length; at++) {
    const node = nodes[at];
    const wanted = view.agentsOnly ? node.kind === "agent" : models || node.kind !== "model";
    if (view.query ? node.leadsToHit : wanted || node === view.chosen) view.rows.push(node);
    if (node.folded && !view.query) at += node.below;
  }
  $("rows").style.height = `${view.rows.length * ROW}px`;
  drawRows();
}

function fold(node, folded) {
  node.folded = folded;
  layOut();
}

function choose(node, tab = "Details") {
  if (!node) return;
  Object.assign(view, { chosen: node, tab });
  if (!view.rows.includes(node)) {
    if (view.query && !node.leadsToHit) search(($("search").value = ""));
    for (let above = node.parent; above; above = above.parent) above.folded = false;
    layOut();
  }
  const [top, scroller] = [view.rows.indexOf(node) * ROW, $("scroller")];
  scroller.scrollTop = Math.max(Math.min(scroller.scrollTop, top), top + 2 * ROW - scroller.clientHeight);
  drawRows();
  drawPane();
}

function search(query) {
  view.query = query.trim() && new RegExp(`(${query.trim().replace(/[\\^$.*+?()[\]{}|]/g, "\\$&")})`, "i");
  const has = (text) => view.query.test(text);
  for (const node of nodes) {
    node.leadsToHit = node.hit = !!view.query &&
      (has(node.name) || has(node.status) || node.sections.some(([, texts]) => texts.some(([, text]) => has(text))));
  }
  for (const node of nodes.toReversed()) if (node.leadsToHit && node.parent) node.parent.leadsToHit = true;
  $("hits").textContent = view.query && `${nodes.filter((node) => node.hit).length} found`;
  layOut();
  drawPane();
}

function marked(text) {
  const pieces = view.query ? text.split(view.query) : [text];
  const shown = pieces.slice(0, 1000).map((piece, at) => (at % 2 ? make("mark", "", piece) : piece));
  return [...shown, pieces.slice(1000).join("")];
}

function link(node, tag, text, tab) {
  const element = make(tag, "", text);
  element.href = "#";
  element.onclick = (event) => (event.preventDefault(), choose(node, tab));
  return element;
}

function listed(items, draw) {
  const rest = items.length - MOST_LISTED;
  return [...items.slice(0, MOST_LISTED).flatMap(draw), ...(rest > 0 ? [make("p", "muted", `… and ${rest} more`)] : [])];
}

function details() {
  const node = view.chosen;
  if (!node) return [make("p", "muted", "This recording has no agent runs.")];
  const path = [];
  for (let above = node.parent; above && path.length < 16; above = above.parent) path.unshift(link(above, "a", above.name), " › ");
  const held = node.holds.reduce((time, [from, to]) => time + to - from, 0);
  const facts = [
    ["Time", `${duration(node.end - node.start)}, from ${duration(node.start)}${node.critical ? "; on the critical path" : ""}`],
    ["Held for", held > 0 && duration(held)],
    ...node.facts,
    ["Event", `seq ${node.seq}${node.replayed ? ", replayed" : ""}`],
  ];
  return [
    make("div", "muted", ...path),
    make("h2", "", node.name, make("span", node.tone, `${node.glyph} ${node.status}`)),
    ...[...new Set(node.findings)].map((finding) => make("p", "flag", `! ${finding.message}`)),
    make("dl", "", ...facts.filter(([, value]) => value).flatMap(([label, value]) => [make("dt", "", label), make("dd", "", value)])),
    ...node.sections.map(([title, texts]) => make("section", "", make("h3", "", title),
      ...listed(texts, ([label, text]) => [label && make("h4", "", label), make("pre", "text", ...marked(text))]))),
  ];
}

function findings() {
  if (!overview.findings.length) return [make("p", "muted", "No symptom was found.")];
  return listed(overview.findings, ({ message, quote, nodes: evidence }) => make("p", "",
    make("b", "flag", "! "), message, evidence.length > 1 && make("span", "muted", ` ×${evidence.length}`), make("br"),
    quote && make("span", "muted", quote, make("br")),
    ...evidence.slice(0, MOST_LINKS).map((at) => link(nodes[at], "button", `${nodes[at].name}, seq ${nodes[at].seq}`))));
}

function spending() {
  const key = "On the timeline the critical path is underlined, time held is striped, replayed work is faint, and idle time is squeezed into grey bands.";
  return [make("pre", "table", overview.spending), make("br"), make("p", "muted", key)];
}

function drawPane() {
  const panes = { Details: details, Findings: findings, "Time and cost": spending };
  $("tabs").replaceChildren(...Object.keys(panes).map((tab) => {
    const button = make("button", "", tab, tab === "Findings" && overview.findings.length > 0 && make("b", "flag", ` ${overview.findings.length}`));
    return Object.assign(button, { ariaPressed: tab === view.tab, onclick: () => ((view.tab = tab), drawPane()) });
  }));
  $("pane").replaceChildren(...panes[view.tab]());
  $("pane").scrollTop = 0;
  $("pane").querySelector("mark")?.scrollIntoView({ block: "nearest" });
}

function zoom(root) {
  Object.assign(view, { zoomed: root, scale: scale(root) });
  $("zoom").textContent = root ? "Whole run" : "Zoom";
  drawAxis();
  drawRows();
}

function unfold(agentsOnly) {
  view.agentsOnly = agentsOnly;
  for (const node of nodes) node.folded = false;
  layOut();
}

function onKey(event) {
  const node = view.chosen;
  const step = (by) => choose(view.rows[Math.min(Math.max(view.rows.indexOf(node) + by, 0), view.rows.length - 1)]);
  const left = () => (node.below && !node.folded ? fold(node, true) : choose(node.parent));
  const right = () => (node.below && node.folded ? fold(node, false) : step(1));
  const keys = event.target === $("search")
    ? { Enter: () => (choose(nodes.find((it) => it.hit && it.at > node.at) ?? nodes.find((it) => it.hit))), Escape: () => $("scroller").focus() }
    : {
      ArrowDown: () => step(1), j: () => step(1), ArrowUp: () => step(-1), k: () => step(-1),
      ArrowLeft: left, h: left, ArrowRight: right, l: right,
      Home: () => step(-Infinity), End: () => step(Infinity), z: () => $("zoom").click(), "/": () => $("search").focus(),
    };
  if (!node || !keys[event.key] || event.ctrlKey || event.metaKey || event.altKey || $("pane").contains(event.target)) return;
  event.preventDefault();
  keys[event.key]();
}

linkNodes();
document.title = $("title").textContent = overview.title;
Object.assign($("status"), { className: overview.status, textContent: `${overview.glyph} ${overview.status}` });
$("facts").textContent = overview.facts.join(" · ");
$("page").hidden = false;
$("search").oninput = (event) => search(event.target.value);
$("models").onchange = () => ((view.agentsOnly = false), layOut());
$("fold").onclick = () => unfold(true);
$("unfold").onclick = () => unfold(false);
$("zoom").onclick = () => zoom(view.zoomed ? null : view.chosen);
$("scroller").onscroll = window.onresize = drawRows;
document.onkeydown = onKey;
if (nodes.length) zoom(null);
layOut();
drawPane();
