"use strict";
// The rows' text only ever goes into text nodes, so none of it can become markup.
const byId = (id) => document.getElementById(id);
const root = document.documentElement;
root.lang = navigator.language.startsWith("zh") ? "zh" : "en";
byId("language").onclick = () => (root.lang = root.lang === "en" ? "zh" : "en");

const ROWS_AT_ONCE = 30;
const MARKS = ["", "gold", "predicted", "both"];

function marked(source, gold, predicted) {
  const marks = new Uint8Array(source.length);
  [gold, predicted].forEach((spans, side) => {
    for (const span of spans) {
      for (let at = source.indexOf(span); at >= 0; at = source.indexOf(span, at + 1)) {
        for (let i = at; i < at + span.length; i++) marks[i] |= 1 << side;
      }
    }
  });
  const nodes = [];
  for (let start = 0, end = 0; start < source.length; start = end) {
    while (end < source.length && marks[end] === marks[start]) end++;
    const textContent = source.slice(start, end);
    const className = MARKS[marks[start]];
    nodes.push(className ? Object.assign(document.createElement("mark"), { className, textContent }) : textContent);
  }
  return nodes;
}

function card(row, answer) {
  const node = byId("row").content.cloneNode(true);
  const kinds = answer.kinds.map((kind) => byId(`kind-${kind}`).content.cloneNode(true));
  node.querySelector("h3").append(`${row.task} · ${row.id}`, ...kinds);
  node.querySelector(".source").append(...marked(row.source, row.gold.spans, answer.spans));
  node.querySelector(".wanted").textContent = row.gold.text;
  node.querySelector(".given").textContent = answer.text;
  return node;
}

function browse(rows, form) {
  const { task, kind, file, search } = form.elements;
  let matching = [];
  const showMore = () => {
    const shown = byId("rows").childElementCount;
    byId("rows").append(...matching.slice(shown, shown + ROWS_AT_ONCE).map((row) => card(row, row.answers[file.value])));
    byId("more").hidden = shown + ROWS_AT_ONCE >= matching.length;
  };
  const filter = () => {
    const wanted = search.value.trim().toLowerCase();
    matching = rows.filter((row) => {
      const answer = row.answers[file.value];
      if ((task.value && row.task !== task.value) || (kind.value && !answer.kinds.includes(kind.value))) return false;
      return !wanted || [row.id, row.source, row.gold.text, answer.text].some((text) => text.toLowerCase().includes(wanted));
    });
    byId("count").textContent = matching.length;
    byId("rows").replaceChildren();
    showMore();
  };
  form.oninput = form.onchange = filter;
  form.onsubmit = (event) => event.preventDefault();
  byId("more").onclick = showMore;
  filter();
}

if (byId("data")) browse(JSON.parse(byId("data").textContent), byId("filters"));
